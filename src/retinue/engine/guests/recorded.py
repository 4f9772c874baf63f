"""A guest in a replay: it asks, writes, answers and fails as the recording has it."""

from collections import defaultdict, deque

from retinue.core import events
from retinue.core.task_record import TaskRecord
from retinue.engine.replay.recording import Recording
from retinue.engine.session import Session, TaskEnded
from retinue.engine.wiring.member import Guest


class RecordedGuest(Guest):
    def __init__(self, name: str, recording: Recording) -> None:
        self._recording = recording
        self._deeds: defaultdict[str | None, deque[events.Event]] = defaultdict(deque)
        answered: set[str | None] = set()
        """Tasks whose answer is being weighed. If one ends now, that is not the guest's doing."""
        for event in recording.journal:
            if event.agent != name:
                continue
            if isinstance(event, events.GraphReplied):
                answered.add(event.task)
            elif isinstance(event, events.Told):
                answered.discard(event.task)
            if not isinstance(event, events.TaskChanged) or event.task not in answered:
                self._deeds[event.task].append(event)

    async def take_turn(self, session: Session, task: TaskRecord) -> None:
        deeds = self._deeds[task.id]
        while deeds:
            match event := deeds.popleft():
                case events.QuestionAsked(question=asked):
                    session.ask(task, **asked.model_dump(exclude={"id", "task", "agent"}))
                case events.GraphPaused() | events.RemoteTaskSeen() if task.open_questions:
                    return None
                case events.FileWritten():
                    session.add(task, event.model_copy())
                case events.GraphReplied():
                    return session.add(task, event.model_copy())
                case events.TaskChanged(status="failed" | "stopped"):
                    raise TaskEnded(event.status, event.error or "")
        recorded = self._recording.record.tasks.get(task.id)
        if recorded and recorded.status != "done":  # the recording breaks off here too
            raise TaskEnded(
                recorded.status if recorded.ended else "stopped", recorded.error or "not recorded"
            )
        raise self._recording.diverge(
            recorded.created if recorded else self._recording.journal[-1],
            "it takes a turn that the recording does not have",
        )
