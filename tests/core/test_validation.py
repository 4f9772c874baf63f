"""A bad argument is named, however it was given."""

import pytest

from retinue import Agent, ConfigError, Plan, Subtask
from retinue.core.limits import Limits
from retinue.core.services import RemoteAgent

TOO_LONG = "x" * 200_001


@pytest.mark.parametrize(
    ("make", "told"),
    [
        (lambda: Subtask("a", "tech", TOO_LONG), "Subtask: task: String should have at most"),
        (lambda: Subtask("a", [], "x"), "Subtask: agent: "),
        (lambda: Plan.sequence(("tech", TOO_LONG)), "Subtask: task: "),
        (lambda: Plan([{"id": "a"}]), "Plan: subtasks.0.agent is missing"),
        (lambda: Agent("tech", ["Bugs"]), "Agent: description: "),
        (lambda: Agent("tech", "Bugs", "Be kind"), "takes only name, description by position"),
        (lambda: Agent("tech", "Bugs", name="it"), "name is given both by position and by name"),
        (lambda: RemoteAgent([]), "RemoteAgent: url: "),
        (lambda: Limits("many"), r"Limits: [a-z]"),
    ],
)
def test_an_error_names_the_field_and_not_its_place(make, told):
    with pytest.raises(ConfigError, match=told):
        make()
