"""The one gate that every call passes: may it run, and with which arguments?"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from retinue.core.errors import Mistake
from retinue.core.run import Question
from retinue.core.secrets import PLACEHOLDER, PLACEHOLDER_ADVICE
from retinue.core.text import as_json
from retinue.core.wording import fill
from retinue.engine.actions.action import Action, ToolUse
from retinue.engine.runtime.due import splits_work
from retinue.engine.runtime.view import RunView
from retinue.engine.wiring.approvals import ApprovalRule
from retinue.toolkit.tool import Tool

_WRITING_ACTIONS = ("remember", "write_context", "publish")
"""The actions that store their arguments. In the others a secret's placeholder does no harm."""


def admit(use: ToolUse, target: Tool | Action) -> bool:
    """Whether the call may run now. If not, a person is asked, or the call is finished as refused.

    Raises `Mistake` if its arguments are not valid.
    """
    if use.approval and not use.approval.approved:
        use.finish(use.approval.why_not_made(), "refused")
        return False
    writes = isinstance(target, Tool) or use.call.name in _WRITING_ACTIONS
    if writes and PLACEHOLDER in as_json(use.arguments):
        raise Mistake(f"the call was not made, since an argument {PLACEHOLDER_ADVICE}")
    server = target.server if isinstance(target, Tool) else None
    if use.approval:
        # A name goes to whichever server has it alone, and one of two may have been away.
        if use.call.approval and use.call.approval.server not in (None, server):
            raise Mistake("the call was not made, since it was approved for another server's tool")
        if use.approval.arguments:  # an MCP server's tools may not have been known at the answer
            _validated(use, target, use.arguments)
        return True
    names = target.names if isinstance(target, Tool) else {use.call.name}
    if not (rules := _rules(use, names)):
        return True

    values = _validated(use, target, use.arguments)
    for refusal in (q for q in use.view.refusals() if q.question.tool in names):
        if refusal.answer and _is_same_call(use, target, values, refusal.question):
            said = f"The user refused this call earlier in the run. {refusal.answer.text}"
            use.finish(said.strip(), "refused")
            return False
    if not any(_covers(rule, values, _parameters(use, target)) for rule in rules):
        return True
    shown, name = _shown(use, target, values), getattr(target, "name", use.call.name)
    text = fill(use.view.record.wording.approval, tool=name, arguments=as_json(shown))
    use.step.ask(
        target.review(use) if isinstance(target, Action) and target.review else text,
        use.call,
        server=server,
        kind="approval",
        tool=name,
        arguments=shown,
    )
    return False


def _rules(use: ToolUse, names: set[str]) -> list[ApprovalRule]:
    """List the agent's own rules for a tool, and those under which a call of it was refused.

    So no agent gets round a refusal by changing an argument and handing off.
    """
    name, approvals = use.call.name, use.member.approvals
    rules = _listed(approvals, names)
    if name == "consult" or (name == "handoff" and splits_work(use.task)):
        rules += approvals.get("delegate", ())  # these make subtasks too
    view: RunView | None = use.view
    while view:  # each team has agents of its own, whose names may be the same
        for agent in {q.question.agent for q in view.record.refusals if q.question.tool in names}:
            member = view.agents.get(agent)
            rules += (member and _listed(member.approvals, names)) or [lambda *_: True]
        view = view.outer
    return rules


def _listed(approvals: Mapping[str, Sequence[ApprovalRule]], names: set[str]) -> list[ApprovalRule]:
    return [rule for name in names for rule in approvals.get(name, ())]


def _covers(rule: ApprovalRule, values: dict[str, Any], parameters: dict[str, Any]) -> bool:
    try:
        return rule(values, parameters)
    except Exception:
        return True  # what a rule cannot decide, a person does


def _parameters(use: ToolUse, target: Tool | Action) -> dict[str, Any]:
    if isinstance(target, Tool):
        return target.rule_parameters
    parameters: dict[str, Any] = target.schema(use.view, use.task)["function"]["parameters"]
    return parameters


def _validated(use: ToolUse, target: Tool | Action, arguments: dict[str, Any]) -> dict[str, Any]:
    if isinstance(target, Action):  # these forgive the spelling of an agent's name
        meant = use.view.agents.named(str(arguments.get("agent", "")))
        return arguments | {"agent": meant} if meant else arguments
    try:
        return target.validate(arguments)
    except Mistake:
        raise
    except Exception as error:  # from a validator of the user's
        raise Mistake(f"{type(error).__name__}: {error}") from error


def _is_same_call(
    use: ToolUse, target: Tool | Action, values: dict[str, Any], asked: Question
) -> bool:
    try:
        return asked.arguments in (use.arguments, values) or (
            _validated(use, target, asked.arguments or {}) == values
        )
    except Exception:  # another agent's tool of this name may take other arguments
        return False


def _shown(use: ToolUse, target: Tool | Action, values: dict[str, Any]) -> dict[str, Any]:
    """The arguments that the person sees, and that are run if the person says yes.

    A value is shown as the tool gets it, unless that would not read back the same. Then it stays
    as the model wrote it.
    """
    shown = dict(use.arguments)
    for name, value in values.items():
        try:
            text = json.dumps(to_jsonable_python(value), allow_nan=False)
            tried = shown | {name: json.loads(text)}
            is_secret = use.step.journal.redactor.text(text) != text
            if not is_secret and _validated(use, target, tried)[name] == value:
                shown = tried
        except Exception:
            continue
    return shown
