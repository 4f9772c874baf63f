"""Free text, streamed. Where it rests on other agents' results, it keeps their figures."""

import re

from retinue.models.local.english import NUMBER, asks_for_writing, says
from retinue.models.local.job import Job
from retinue.models.local.prompt import STABLE, Message, Prompt, clip, one_of
from retinue.models.local.reporting import holds
from retinue.models.local.runtime import Session

_EXCHANGES = 3
_ROOM_FOR_FACTS = 4000
_SHORT_FACTS = 300
_EXAMPLE = [
    (
        "user",
        "Facts: 14 rooms are free.\n\nCount the free rooms and email the manager about it.",
    ),
    (
        "assistant",
        "Subject: Free rooms\n\nHello,\n\nA quick update: 14 rooms are free. "
        "Let me know if you would like more detail.\n\nBest regards",
    ),
]


def compose(session: Session, job: Job, role: str = "") -> None:
    situation = job.situation
    system = " ".join(filter(None, [role, situation.instructions])) or situation.description
    messages: list[Message] = [("system", system or "You are a helpful assistant.")]
    facts = clip("\n".join(situation.results.values()), _ROOM_FOR_FACTS)
    task = _task(job)
    if not facts:
        for exchange in situation.history[-_EXCHANGES:]:
            messages += [
                ("user", clip(exchange.said, 600)),
                ("assistant", clip(exchange.reply, 1200)),
            ]
        session.say(Prompt([*messages, ("user", task)], prose=True))
        return

    mail = asks_for_writing(task) and says(task, r"e-?mail|letter|memo|note|message")
    ask = ("user", f"{STABLE * mail}Facts: {facts}\n\n{task}")
    messages += [*_EXAMPLE, ask] if mail else [ask]
    grammar = _only_figures_from(f"{facts} {task}", opening='"Subject: " ' * mail)
    text = session.say(Prompt(messages, grammar=grammar, prose=len(facts) < _SHORT_FACTS))
    if not all(holds(text, value) for value in _findings(facts, task)):
        session.emit(f"\n\n{'P.S.' if mail else 'For reference:'} {facts}")


def _task(job: Job) -> str:
    situation = job.situation
    parts = [*situation.briefings.values(), situation.request, *job.answers]
    # A brief that only quotes the request adds nothing to it, unless the rest was for others.
    if situation.brief and not situation.results:
        parts = [*situation.briefings.values(), job.text]
    elif situation.brief and situation.brief not in situation.request:
        parts.append(situation.brief)
    return "\n".join([*parts, *situation.checklist])


def _only_figures_from(sources: str, opening: str) -> str:
    """The grammar of any text whose digits are all copied from the sources."""
    figure = one_of([*NUMBER.findall(sources), *re.findall(r"\d+(?:[-:./]\d+)*", sources)])
    if not figure:
        return f"root ::= {opening}[^0-9]+"
    return f"root ::= {opening}([^0-9] | figure [^0-9])* figure?\nfigure ::= {figure}"


def _findings(facts: str, task: str) -> list[str]:
    """The figures and names that the facts add to the task. A bracket holds only an aside."""
    stated = re.sub(r"\([^)]*\)", "", facts)
    found = [*NUMBER.findall(stated), *re.findall(r"\b[A-Z]\w+", stated)]
    return [value for value in found if value not in ("The", "There") and not holds(task, value)]
