"""Verifying a subtask's checklist: against the record first, with a model only for judgement."""

import re
from collections.abc import Sequence

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from retinue.core.situation import Situation
from retinue.core.task_record import CallRecord, TaskRecord
from retinue.core.text import as_json, clip, one_line
from retinue.engine.actions.action import function
from retinue.engine.calling import call_model
from retinue.engine.digest import fair_share
from retinue.engine.session import Session
from retinue.models.prompt import Prompt

_WORD = re.compile(r"[\w./-]*\w")
_FILE_NAME = re.compile(r"(?!e\.g$|i\.e$)[\w./-]*\w\.[a-z][a-z0-9]{0,6}")
_NEGATIONS = set("no not never without don nor or if unless deleted removed".split())
_USING = set("call calls called run runs ran use uses used using invoke invoked tool".split())
_MAKING = set("exist exists write writes wrote written create created save saved".split())
_FILLER = set("a an and at be been file files has have in is it least must once the to was".split())

_FILE_TOOLS = frozenset({"write_file", "edit_file", "exec_python", "chart"})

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
_ROOM_FOR_EVIDENCE = 24_000


async def unmet_items(session: Session, task: TaskRecord, answer: str) -> list[str]:
    """Each unmet item, with why."""
    if not task.created.checklist:
        return []
    calls = _calls_under(task)
    unmet, for_judgement = [], []
    for item in task.created.checklist:
        lacking, settled = _against_record(session, task, calls, item)
        if lacking:
            unmet.append(f"{item} ({lacking})")
        elif not settled:
            for_judgement.append(item)
    if unmet or not for_judgement:
        return unmet
    return await _judge(session, task, calls, for_judgement, answer)


def _calls_under(task: TaskRecord) -> list[CallRecord]:
    return [*task.calls.values(), *(call for sub in task.subtasks for call in _calls_under(sub))]


def _against_record(
    session: Session, task: TaskRecord, calls: Sequence[CallRecord], item: str
) -> tuple[str | None, bool]:
    """What the record shows to be lacking, and whether the record alone settles the item."""
    words = _WORD.findall(item)
    plain = {word.casefold() for word in words}
    if plain & _NEGATIONS:
        return None, False
    succeeded = [call for call in calls if call.outcome and not call.outcome.fault]
    tools = [word for word in words if word in session.staff[task.agent].tools]
    files = [word for word in words if _FILE_NAME.fullmatch(word)]
    rest = plain - _FILLER - {word.casefold() for word in [*tools, *files]}
    # A tool named "search" is not meant by every sentence that has the word.
    for tool in tools if plain & _USING or not rest else [t for t in tools if "_" in t]:
        if not any(call.name == tool for call in succeeded):
            return f"no call of {tool} has succeeded", True
    paths = session.record.files
    # A file may be meant that lies outside the workspace, but only a tool could have made it.
    in_workspace = not succeeded or not _FILE_TOOLS.isdisjoint(session.staff[task.agent].tools)
    for name in files if in_workspace and (plain & _MAKING or not rest) else ():
        if not any(f"/{path}".endswith(f"/{name.removeprefix('./')}") for path in paths):
            return f"the workspace has no file {name}", True
    merely = _MAKING if files else _USING
    return None, bool(tools or files) and rest <= merely and (in_workspace or not files)


async def _judge(
    session: Session, task: TaskRecord, calls: Sequence[CallRecord], items: list[str], answer: str
) -> list[str]:
    lines = [
        f"{call.name}({one_line(as_json(call.arguments), 2_000)}) -> {call.outcome.result[:8_000]}"
        for call in calls[-200:]
        if call.outcome
    ]
    share = fair_share([len(line) for line in lines], _ROOM_FOR_EVIDENCE)
    case = "\n\n".join(
        [
            f"Task:\n{clip(task.brief, 4_000)}",
            "Tool calls:\n" + ("\n".join(clip(line, share) for line in lines) or "(none)"),
            f"Workspace files: {one_line(', '.join(session.workspace(task).files()), 2_000)}",
            f"Answer:\n{clip(answer, 12_000)}",
            "Checklist:\n" + "\n".join(f"{n}. {item}" for n, item in enumerate(items, 1)),
        ]
    )
    situation = Situation("checker", "Checks work", _INSTRUCTIONS, case, task.id)
    messages: list[BaseMessage] = [SystemMessage(_INSTRUCTIONS), HumanMessage(case)]
    for _ in range(2):
        reply = await call_model(
            session, task, Prompt(messages, situation, [_VERDICT]), "checklist"
        )
        try:
            (verdict,) = reply.calls
            found = {int(entry["item"]): entry["why"] for entry in verdict.arguments["unmet"]}
            return [f"{items[number - 1]} ({why})" for number, why in found.items()]
        except (ValueError, LookupError, TypeError):
            messages[1] = HumanMessage(
                f"{case}\n\nCall verdict once, with the numbers of unmet items."
            )
    return [f"{item} (the checker gave no verdict)" for item in items]
