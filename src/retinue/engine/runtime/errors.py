"""What ends a task from inside a step."""

from retinue.core.run import TaskStatus


class TaskEnded(Exception):
    """The task cannot go on. Its siblings do."""

    def __init__(self, status: TaskStatus, reason: str, answer: str | None = None) -> None:
        """`answer` is the message of a guard that has refused."""
        super().__init__(reason)
        self.status, self.answer = status, answer
