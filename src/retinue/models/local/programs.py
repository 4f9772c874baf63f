"""The turn of an agent that has `exec_python`: write a program, run it, mend it, report."""

import re

from retinue.models.local.job import Call, Job, Outcome
from retinue.models.local.prompt import Prompt, clip, lesson
from retinue.models.local.runtime import Session

_ATTEMPTS = 3
_FENCE = "```"
_SYSTEM = (
    "Write a short Python program that does the task and prints the result. Never use input()."
)
_EXAMPLES = [
    ("What is 12% of 850?", "print(850 * 12 / 100)"),
    (
        "How many numbers from 1 to 500 are divisible by 7?",
        "numbers = [n for n in range(1, 501) if n % 7 == 0]\nprint(len(numbers))",
    ),
    (
        "Write a function that counts the vowels in a word.",
        'def count_vowels(word):\n    return sum(c in "aeiou" for c in word.lower())\n\n'
        'print(count_vowels("banana"))',
    ),
]


def program(session: Session, job: Job) -> Call | None:
    runs = job.calls_to("exec_python")
    if not runs or (_failed(runs[-1]) and len(runs) < _ATTEMPTS):
        code = _write(session, job, runs)
        if code and all(code != run.call.arguments["code"] for run in runs):
            return Call("exec_python", {"code": code})
    if not runs:
        session.emit("That program is too long for me to write.")
        return None
    code, printed = runs[-1].call.arguments["code"], runs[-1].result.strip()
    if _failed(runs[-1]):
        session.emit(f"I could not write a program that works. The last error: {printed}")
        return None
    saves = job.calls_to("write_file")
    if not saves and "write_file" in job.tools and (path := _new_file(job)):
        return Call("write_file", {"path": path, "content": f"{code}\n"})
    # The program goes with its output, since it may solve another problem than the one meant.
    parts = [printed, f"That is the output of:\n{_fenced(code)}", *(s.result for s in saves)]
    session.emit("\n\n".join(parts))
    return None


def _write(session: Session, job: Job, failures: list[Outcome]) -> str:
    facts = "".join(f"Known: {clip(result, 600)}\n" for result in job.situation.results.values())
    examples = [(task, _fenced(code)) for task, code in _EXAMPLES]
    messages = lesson(_SYSTEM, examples, facts + clip(job.text, 2000))
    for failure in failures:
        retry = f"That failed:\n{failure.result[-400:]}\nCorrect the program."
        messages += [("assistant", _fenced(failure.call.arguments["code"])), ("user", retry)]
    prompt = Prompt(messages, start=f"{_FENCE}python\n", most_tokens=600, stop=[_FENCE])
    return session.think(prompt)


def _failed(run: Outcome) -> bool:
    return run.failed or "[Waiting for input" in run.result


def _new_file(job: Job) -> str | None:
    """A Python file that the task names, unless the user attached it."""
    named = re.findall(r"[\w/-]+\.py\b", job.text)
    return next((path for path in named if path not in job.situation.files), None)


def _fenced(code: str) -> str:
    return f"{_FENCE}python\n{code}\n{_FENCE}"
