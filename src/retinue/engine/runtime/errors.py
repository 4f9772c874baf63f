"""What ends a task, or a replay, from inside a step."""

from retinue.core.run import TaskStatus


class TaskEnded(Exception):
    """The task cannot go on. Its siblings do."""

    def __init__(self, status: TaskStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Diverged(AssertionError):
    """Ends a replay. As a failed assertion, nothing on its way takes it for a task's failure."""
