"""External agents in a replay. They ask, write, answer and fail as the recording has it."""

from collections import defaultdict, deque

from retinue.core import events
from retinue.engine.replay.recording import Recording
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.step import Step


class RecordedExternalAgents:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._events: defaultdict[object, deque[events.Event]] = defaultdict(deque)
        answered: set[str | None] = set()
        """Tasks whose answer is being weighed. If one ends now, that is not the agent's doing."""
        for event in recording.journal:
            if isinstance(event, events.GraphReplied):
                answered.add(event.task)
            elif isinstance(event, events.Told):
                answered.discard(event.task)
            if not isinstance(event, events.TaskChanged) or event.task not in answered:
                self._events[event.task, event.agent].append(event)

    async def take_turn(self, step: Step) -> None:
        task = step.task
        left = self._events[task.id, task.agent]
        while left:
            match event := left.popleft():
                case events.QuestionAsked(question=asked):
                    step.ask(**asked.model_dump(exclude={"id", "task", "agent"}))
                case events.GraphPaused() | events.RemoteTaskSeen() if task.open_questions:
                    return None
                case events.FileWritten() | events.ContextWritten():
                    step.add(event.model_copy())
                case events.GraphReplied():
                    return step.add(event.model_copy())
                case events.TaskChanged(status="failed" | "stopped"):
                    raise TaskEnded(event.status, event.error or "", event.result)
        raise self._recording.past_the_end(task.id, "it takes a turn")
