"""The shares of a run's budget that its model calls in flight hold."""

from retinue.core.events import ModelCalled


class Reservations:
    def __init__(self) -> None:
        self.calls = self.tokens = 0
        self.cost = 0.0
        self._by_task: dict[str, list[ModelCalled]] = {}

    def hold(self, task: str, call: ModelCalled) -> None:
        self._by_task.setdefault(task, []).append(call)
        self._count(call, 1)

    def held_by(self, task: str) -> bool:
        return bool(self._by_task.get(task))

    def release_one(self, task: str) -> None:
        if held := self._by_task.get(task):
            self._count(held.pop(0), -1)

    def release_all(self, task: str) -> None:
        """Release the shares of a task whose calls were cut short, since no reply will come."""
        for call in self._by_task.pop(task, ()):
            self._count(call, -1)

    def _count(self, call: ModelCalled, sign: int) -> None:
        self.calls += sign
        self.tokens += sign * call.reserved_tokens
        self.cost = self.cost + sign * (call.reserved_cost or 0) if self.calls else 0
