"""Answer from what the tools returned. A small model garbles a report, so reports are quoted."""

import json
import re

from retinue.models.local.english import figures
from retinue.models.local.job import Job, Outcome
from retinue.models.local.prompt import Prompt, clip, lesson
from retinue.models.local.runtime import Session

_BARE_WORDS = 3
_SYSTEM = "Answer the question in one short sentence. Use the result exactly as it is given."
_EXAMPLES = [
    ("Question: How many rooms are free?\nResult: 14", "14 rooms are free."),
    (
        "Question: Who has stayed most often?\nResult: Ana Ruiz",
        "Ana Ruiz has stayed most often.",
    ),
    ("Question: the mean floor area in Lyon\nResult: 31.5", "The mean floor area in Lyon is 31.5."),
]


def report(session: Session, job: Job) -> None:
    latest = {outcome.call.name: outcome for outcome in job.work}.values()
    session.emit("\n\n".join(_told(session, job.text, outcome) for outcome in latest))


def sentence(session: Session, question: str, result: str) -> str | None:
    """The result in words, unless the model's words drop it or add a figure."""
    ask = f"Question: {clip(question, 400)}\nResult: {result}"
    said = session.think(Prompt(lesson(_SYSTEM, _EXAMPLES, ask), most_tokens=80, stop=["\n"]))
    faithful = holds(said, result) and figures(said) <= figures(ask)
    return said if faithful else None


def holds(text: str, value: str) -> bool:
    if re.fullmatch(r"[\d,]*\.?\d+", value):
        return figures(value) <= figures(text)
    return value.casefold() in text.casefold()


def _told(session: Session, question: str, outcome: Outcome) -> str:
    result = outcome.result.strip()
    if outcome.failed:
        return f"{outcome.call.name} failed: {result}"
    if result[:1] in ("{", "["):
        return _unpacked(result)
    if len(result.split()) <= _BARE_WORDS and len(result) < 80:
        return sentence(session, question, result) or result
    return result


def _unpacked(result: str) -> str:
    """JSON as lines, with nothing left out."""
    try:
        data = json.loads(result)
    except ValueError:
        return result
    if isinstance(data, list):
        return "\n".join(f"- {_inline(item)}" for item in data) or "Nothing was found."
    return "\n".join(f"{key}: {_inline(value)}" for key, value in data.items()) or result


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_inline(item)}" for key, item in value.items())
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
