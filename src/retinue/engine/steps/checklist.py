"""Verifying a subtask's checklist: against the record first, with a model only for judgement."""

import re
from collections.abc import Sequence
from functools import partial

from langchain_core.messages import HumanMessage, SystemMessage

from retinue.core.plan import command_in
from retinue.core.schemas import function
from retinue.core.situation import Situation
from retinue.core.task_record import CallRecord, TaskRecord
from retinue.core.text import as_json
from retinue.engine.prompts.cutting import Item, cut, fair_share, listed
from retinue.engine.prompts.room import Room
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.step import Step
from retinue.engine.steps.calling import call_within_window
from retinue.models.prompt import Prompt
from retinue.models.repair import read_arguments

_WORD = re.compile(r"[\w./-]*\w")
_FILE_NAME = re.compile(r"(?!e\.g$|i\.e$)[\w./-]*\w\.[a-z][a-z0-9]{0,6}")
_NEGATION = re.compile(
    r"n['’]t\b|\b(no|not|never|without|avoid|nor|or|if|unless|but|un\w+ed)\b", re.I
)
_ALL_MET = re.compile(
    r"\W*(yes\W+)?(all|every)( of)?( the)?( checklist)?( items?)?( are| is| were| have been)? "
    r"(met|satisfied)\W*",
    re.I,
)
_USING = set("call calls called run runs ran use uses used using invoke invoked tool".split())
_MAKING = set("exist exists write writes wrote written create created save saved".split())
_FILLER = set(
    "a an and at be been file files has have in is it least must once the to was workspace".split()
)

_FILE_TOOLS = frozenset({"write_file", "edit_file", "move_file", "exec_python", "shell", "chart"})

_INSTRUCTIONS = (
    "You check whether an agent met its checklist. Its tool calls are what really happened; its "
    "answer is only its claim. An item that takes an action is met only if the calls show it. "
    "Report with the verdict tool."
)
_VERDICT = function(
    "verdict",
    "List the items that are not met; an empty list if all are.",
    unmet={
        "type": "array",
        "items": {
            "type": "object",
            "properties": {"item": {"type": "integer"}, "why": {"type": "string"}},
            "required": ["item", "why"],
        },
    },
)
_REMINDER = "\n\nCall verdict, with the numbers of unmet items."


async def unmet_items(step: Step, answer: str) -> list[str]:
    """List the checklist's items in words that are not met, each with the reason."""
    if not (items := [item for item in step.task.created.checklist if not command_in(item)]):
        return []
    calls = calls_under(step.task)
    unmet, for_judgement = [], []
    for item in items:
        lacking, settled = _against_record(step, calls, item)
        if lacking:
            unmet.append(f"{item} ({lacking})")
        elif not settled:
            for_judgement.append(item)
    if unmet or not for_judgement:
        return unmet
    return await judge(step, calls, for_judgement, answer)


def calls_under(task: TaskRecord) -> list[CallRecord]:
    return [*task.calls.values(), *(call for sub in task.subtasks for call in calls_under(sub))]


def _against_record(step: Step, calls: Sequence[CallRecord], item: str) -> tuple[str | None, bool]:
    """What the record shows to be lacking, and whether the record alone settles the item."""
    if _NEGATION.search(item):
        return None, False
    own_tools = step.member.tools
    words = [
        word for word in _WORD.findall(item) if word.casefold() not in _FILLER or word in own_tools
    ]
    tools = [word for word in words if word in own_tools]
    files = [word for word in words if _FILE_NAME.fullmatch(word)]
    rest = {word.casefold() for word in words if word not in (*tools, *files)}
    bare = bool(tools or files) and rest <= (_MAKING if files else _USING)
    succeeded = [call.name for call in calls if call.outcome and not call.outcome.fault]
    for tool in tools if bare else ():
        if tool not in succeeded:
            return f"no call of {tool} has succeeded", True
    if files and succeeded and _FILE_TOOLS.isdisjoint(own_tools):
        return None, False  # a tool of the user's may have made it, outside the workspace
    for name in files:
        place = words.index(name)
        verbs = _MAKING.intersection(
            word.casefold() for word in words[max(0, place - 1) : place + 2]
        )
        if (bare or verbs) and not _has_file(step, name, by_anyone=verbs <= {"exist", "exists"}):
            return f"it has written no file {name}", True
    return None, bare


def _has_file(step: Step, name: str, by_anyone: bool) -> bool:
    name, record = name.removeprefix("./"), step.view.record
    if by_anyone and name in record.files:
        return True
    named = (file for path, file in record.files.items() if f"/{path}".endswith(f"/{name}"))
    authors = (
        record.tasks[file.task] for file in named if file.task and file not in record.inherited
    )
    own = {step.task.id, step.task.created.continues}
    return any(task.id in own for author in authors for task in author.lineage())


async def judge(
    step: Step, calls: Sequence[CallRecord], items: list[str], answer: str
) -> list[str]:
    """Ask the task's model which items are not met. Returns each of those, with why."""
    files = ", ".join(step.workspace().files())
    for reminder in ("", _REMINDER):
        write = partial(_case, step.task, calls, files, answer, items, reminder)
        reply = await call_within_window(step, write, "checklist")
        if not reply.calls and _ALL_MET.fullmatch(reply.text):
            return []
        try:
            verdict = reply.calls[0].arguments if reply.calls else read_arguments(reply.text)
            found = {int(entry["item"]): entry["why"] for entry in verdict["unmet"]}
            return [f"{items[number - 1]} ({why})" for number, why in found.items()]
        except (ValueError, LookupError, TypeError):
            continue
    raise TaskEnded("failed", f"the checker gave no verdict on: {'; '.join(items)}")


def _case(
    task: TaskRecord,
    calls: Sequence[CallRecord],
    files: str,
    answer: str,
    items: Sequence[str],
    reminder: str,
    room: Room,
) -> Prompt:
    """The checker's prompt. It cannot read on, so its marks only say how much is left out."""
    checklist = "\n".join(f"{n}. {item}" for n, item in enumerate(items, 1))
    fixed = [_INSTRUCTIONS, as_json(_VERDICT), _REMINDER, checklist]
    free = room.beside(sum(map(len, fixed)) + 200)  # and the headings
    share = fair_share([len(task.brief), len(files), len(answer)], free // 2 if calls else free)
    brief, answer = cut(task.brief, share), cut(answer, share)
    files = cut(files, min(share, room.result))
    evidence = _evidence(calls, free - len(brief) - len(files) - len(answer), room.result)
    case = "\n\n".join(
        [
            f"Task:\n{brief}",
            f"Tool calls:\n{evidence or '(none)'}",
            f"Workspace files: {files}",
            f"Answer:\n{answer}",
            f"Checklist:\n{checklist}",
        ]
    )
    situation = Situation("checker", "Checks work", _INSTRUCTIONS, case, task.id)
    messages = [SystemMessage(_INSTRUCTIONS), HumanMessage(case + reminder)]
    return Prompt(messages, situation, [_VERDICT], call_is_due=True)


def _evidence(calls: Sequence[CallRecord], size: int, most: int) -> str:
    made = [(c.name, as_json(c.arguments), c.outcome.result) for c in calls if c.outcome]
    sizes = [min(len(text), most) for _, arguments, result in made for text in (arguments, result)]
    share = fair_share(sizes, size)
    items = [
        Item(f"{name}({cut(arguments, share)}) -> ", result) for name, arguments, result in made
    ]
    return "\n".join(listed(items, size, most, "call"))
