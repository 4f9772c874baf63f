"""The tool through which a model answers when it is held to a call."""

from collections.abc import Container

from retinue.core.names import SUPERVISOR
from retinue.core.task_record import TaskRecord
from retinue.engine.actions.action import STRING, Schema, function


def answer_tool(task: TaskRecord, taken: Container[str]) -> Schema:
    if task.agent == SUPERVISOR:
        name, description = "small_talk", "Answer a greeting, thanks or a goodbye."
    else:
        name, description = "reply", "Answer in words, if no other function is relevant."
    while name in taken:  # by one of the user's own tools
        name += "_"
    return function(name, description, text=STRING)
