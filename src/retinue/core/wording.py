"""The fixed texts that an end user may read, and the names under which a team replaces them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, fields
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from retinue.core.errors import ConfigError, choices
from retinue.core.validation import CommasOrMany, settings

Template = Annotated[str, StringConstraints(min_length=1, max_length=2_000)]
Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Phrases = Annotated[Sequence[Phrase], CommasOrMany, Field(max_length=200)]

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@settings
class Wording:
    """A text may use the placeholders of its default, in any order, or leave them out."""

    _: KW_ONLY
    yes: Phrases = ()
    """More words that approve."""
    no: Phrases = ()
    """More words that refuse."""
    approval: Template = "Approve {tool} with {arguments}?"
    plan_approval: Template = "Approve this plan?\n{plan}"
    agent_approval: Template = "Approve this new agent?\n{agent}"
    yes_or_no: Template = "Answer yes or no."
    clarify: Template = "I am not sure who can best help. Tell me more, or pick one:\n{options}"
    tell_more: Template = "What else can you tell me?"
    """The question to show for a remote agent that wants an answer, and asks nothing."""
    which_question: Template = (
        "Which one of the open questions does that answer? Reply with its id.\n{questions}"
    )
    answer_each: Template = "Begin each answer on a new line, with its id and a colon."
    in_inbox: Template = (
        "This waits for a person, and cannot be answered here:\n{questions}\n\n"
        "It is in the inbox: {inbox}\nThe run: {run}\n\nWrite again once it has been answered."
    )
    files_written: Template = "Files: {files}\nThey are with the run: {run}"
    incomplete: Template = "This answer is incomplete. {missing}"
    work_so_far: Template = "Work so far:"
    more_work: Template = "({count} more are in the run's tasks.)"
    failed: Template = "The run failed. {reason}"
    stopped: Template = "The run stopped. {reason}"
    cancelled: Template = "The run was cancelled."
    refused: Template = "That cannot be done."
    """The answer to show for a guard that refuses, and gives no message."""
    withheld: Template = "(A guard did not pass this text.)"
    poll_too_few: Template = "Only {answered} of {asked} agents answered on: {question}"
    poll_disagreement: Template = "The agents disagree on: {question}"
    poll_tie: Template = "The vote is tied on: {question}"
    poll_no_majority: Template = "The vote has no majority on: {question}"
    poll_choose: Template = "Which is right?"
    poll_settled: Template = "Settled by {by}."
    poll_dissent: Template = "Dissent:"
    poll_unanswered: Template = "Did not answer: {agents}."

    def __post_init__(self) -> None:
        for name, text in self.changed().items():
            if isinstance(text, str):
                known = _PLACEHOLDER.findall(_DEFAULTS[name])
                for used in _PLACEHOLDER.findall(text):
                    if used not in known:
                        problem = f"{name} has no placeholder {{{used}}}. {choices(used, known)}"
                        raise ConfigError(problem, at=(name,))

    def changed(self) -> dict[str, Any]:
        """What differs from the defaults. A run keeps that, so any process can word its texts."""
        given = {name: getattr(self, name) for name in _DEFAULTS}
        return {name: value for name, value in given.items() if value != _DEFAULTS[name]}


_DEFAULTS: dict[str, Any] = {field.name: field.default for field in fields(Wording)}
DEFAULT_WORDING = Wording()


def stored_wording(changed: Mapping[str, Any] | None) -> Wording:
    known = {name: value for name, value in (changed or {}).items() if name in _DEFAULTS}
    return Wording(**known) if known else DEFAULT_WORDING


def fill(template: str, **values: object) -> str:
    """Fill in the named placeholders. Unlike `str.format`, this leaves other braces as they are."""
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), template)
