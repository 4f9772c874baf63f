"""The checkpoints of a specialist's graph as one text, which the outer run's journal keeps."""

import base64
from collections.abc import Iterable
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver

from retinue.core.events import GraphPaused
from retinue.core.secrets import Gap, Redactor
from retinue.engine.runtime.errors import TaskEnded
from retinue.storage.hosted import JOURNAL_PREFIX


def to_snapshot(
    checkpoints: Iterable[CheckpointTuple], redactor: Redactor
) -> tuple[str, list[Gap]]:
    saved = [
        (s.config, s.parent_config, s.checkpoint, s.metadata, s.pending_writes) for s in checkpoints
    ]
    kind, data = InMemorySaver().serde.dumps_typed(saved)
    data, gaps = redactor.blank(data)
    return f"{kind}:{base64.b64encode(data).decode()}", gaps


def from_snapshot(paused: GraphPaused | None, thread: str, redactor: Redactor) -> InMemorySaver:
    saver = InMemorySaver()
    if paused is None:
        return saver
    kind, _, text = paused.snapshot.partition(":")
    if (data := redactor.fill(base64.b64decode(text), paused.gaps)) is None:
        raise TaskEnded(
            "failed",
            "its graph's state held a secret, which was not stored and which this process does "
            "not have. Put the same value in the environment, and resume",
        )
    saved = saver.serde.loads_typed((kind, data))
    for config, parent, checkpoint, metadata, writes in saved:
        own: Any = {"configurable": {**config["configurable"], "thread_id": thread}}
        before = parent and parent["configurable"]["checkpoint_id"]
        place: Any = {"configurable": {**own["configurable"], "checkpoint_id": before}}
        saver.put(place, checkpoint, metadata, checkpoint["channel_versions"])
        by_task: dict[str, list[tuple[str, Any]]] = {}
        for task, channel, value in writes:
            by_task.setdefault(task, []).append((channel, value))
        for task, made in by_task.items():
            saver.put_writes(own, made, task)
    return saver


def with_journals(start: InMemorySaver, now: InMemorySaver) -> list[CheckpointTuple]:
    """The graph as it stood at the start, but with all that the teams in it have done since."""
    graph = [each for each in start.list(None) if not _is_a_journal(each)]
    return graph + [each for each in now.list(None) if _is_a_journal(each)]


def _is_a_journal(saved: CheckpointTuple) -> bool:
    return str(saved.config["configurable"]["checkpoint_ns"]).startswith(JOURNAL_PREFIX)
