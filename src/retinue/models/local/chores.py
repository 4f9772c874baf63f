"""The engine's own errands: checking a checklist, and summarising a record."""

import re

from retinue.models.local.job import Call
from retinue.models.local.prompt import Prompt, clip, lesson
from retinue.models.local.runtime import Session

_SUMMARY_CHARACTERS = 2000
_EVIDENCE_CHARACTERS = 2400
_SYSTEM = "Say whether the work meets the requirement: yes or no."
_EXAMPLES = [
    ("Work: Dear Ana, your room is ready.\nRequirement: It gives the price", "no"),
    ("Work: 14 rooms are free in Lyon.\nRequirement: It names the town", "yes"),
    ("Work: The flight leaves at 9:40.\nRequirement: States the time", "yes"),
    ("Work: We have 3 vans.\nRequirement: Thanks the driver", "no"),
]


def check(session: Session, case: str) -> Call:
    """One yes or no for each item, which is all that a small model can be asked for."""
    evidence, _, checklist = case.rpartition("\n\nChecklist:\n")
    # The task restates what is wanted, and the model would take that for having been done.
    done = re.sub(r"(?s)^.*?\n\nTool calls:\n(?:\(none\))?|Workspace files: \n", "", evidence)
    work = clip(done.strip().removeprefix("Answer:\n"), _EVIDENCE_CHARACTERS)
    unmet = []
    for number, item in re.findall(r"(?m)^(\d+)\. (.+)", checklist):
        messages = lesson(_SYSTEM, _EXAMPLES, f"Work: {work}\nRequirement: {clip(item, 400)}")
        if session.think(Prompt(messages, grammar='root ::= "yes" | "no"')) != "yes":
            unmet.append({"item": int(number), "why": "the work does not show it"})
    return Call("verdict", {"unmet": unmet})


def abridge(record: str) -> str:
    """A small model's summary would invent things, so the record's start and end stand for it."""
    return clip(record, _SUMMARY_CHARACTERS)
