"""The checkpointer of a specialist's graph. The outer run's journal keeps what it saves."""

import base64
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver

from retinue.core.events import Checkpoints
from retinue.core.secrets import Redactor
from retinue.engine.runtime.errors import TaskEnded
from retinue.storage.hosted import JOURNAL_PREFIX

_SAVES = "saves-"
"""Begins a text of saves. Without it, a text is from a release that kept whole checkpoints."""
_HEADER = 8  # the bytes at a value's start that change when a list in it grows
_MEDIA = b"\0retinue-media:"


class Save(NamedTuple):
    """A checkpoint with the values that are new in it, or the writes of one task."""

    namespace: str
    about: dict[str, Any]
    values: list[tuple[str, str, bytes]]
    """The channel of each value, with its type and its bytes as they were serialised."""

    @property
    def is_a_checkpoint(self) -> bool:
        return "checkpoint" in self.about

    @property
    def is_of_a_journal(self) -> bool:
        return self.namespace.startswith(JOURNAL_PREFIX)


class JournaledSaver(InMemorySaver):
    def __init__(self, thread: str, on_save: Callable[[], Awaitable[None]]) -> None:
        super().__init__()
        self.saves: list[Save] = []
        self._thread, self._on_save = thread, on_save

    def put(
        self, config: RunnableConfig, checkpoint: Any, metadata: Any, new: Any
    ) -> RunnableConfig:
        values, place = checkpoint["channel_values"], config["configurable"]
        about = {
            "checkpoint": {**checkpoint, "channel_values": {}},
            "metadata": metadata,
            "versions": dict(new),
            "id": place.get("checkpoint_id"),
        }
        self._note(place, about, [(key, values[key]) for key in new if key in values])
        return super().put(config, checkpoint, metadata, new)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[Any], task_id: str, task_path: str = ""
    ) -> None:
        place = config["configurable"]
        self._note(
            place, {"id": place["checkpoint_id"], "task": task_id, "path": task_path}, writes
        )
        super().put_writes(config, writes, task_id, task_path)

    async def aput(self, *arguments: Any, **options: Any) -> RunnableConfig:
        saved = self.put(*arguments, **options)
        await self._on_save()
        return saved

    async def aput_writes(self, *arguments: Any, **options: Any) -> None:
        self.put_writes(*arguments, **options)
        await self._on_save()

    def restore(self, saves: Sequence[Save]) -> None:
        for save in saves:
            about = save.about
            values = [
                (key, self.serde.loads_typed((kind, data))) for key, kind, data in save.values
            ]
            place = {"thread_id": self._thread, "checkpoint_ns": save.namespace}
            config: Any = {"configurable": {**place, "checkpoint_id": about["id"]}}
            if save.is_a_checkpoint:
                checkpoint = about["checkpoint"] | {"channel_values": dict(values)}
                super().put(config, checkpoint, about["metadata"], about["versions"])
            else:
                super().put_writes(config, values, about["task"], about["path"])
        self.saves += saves

    def _note(self, place: Mapping[str, Any], about: dict[str, Any], values: Sequence[Any]) -> None:
        copied = self.serde.loads_typed(self.serde.dumps_typed(about))  # the graph changes its own
        typed = [(key, *self.serde.dumps_typed(value)) for key, value in values]
        self.saves.append(Save(place["checkpoint_ns"], copied, typed))


class SaveFormat:
    """Writes saves as texts and reads them back, in one order. It leaves out what a value has in
    common with its channel's last, secrets, and the images that the store has already."""

    def __init__(self, redactor: Redactor, media: Mapping[str, bytes]) -> None:
        """`media` has the base 64 of each image or PDF that the graph is given, by its digest."""
        self._redactor, self._serde = redactor, InMemorySaver().serde
        self._media = {_MEDIA + digest.encode(): content for digest, content in media.items()}
        self._last: dict[tuple[str, str], bytes] = {}

    def write(self, saves: Sequence[Save]) -> dict[str, Any]:
        """The fields of `Checkpoints`."""
        entries = [
            (save.namespace, save.about, [self._shortened(save, *value) for value in save.values])
            for save in saves
        ]
        kind, data = self._serde.dumps_typed(entries)
        for mark, content in self._media.items():
            data = data.replace(content, mark)
        data, gaps = self._redactor.blank(data)
        return {"snapshot": f"{_SAVES}{kind}:{base64.b64encode(data).decode()}", "gaps": gaps}

    def read(self, stored: Checkpoints) -> list[Save]:
        kind, _, text = stored.snapshot.partition(":")
        if (data := self._redactor.fill(base64.b64decode(text), stored.gaps)) is None:
            raise TaskEnded(
                "failed",
                "its graph's state held a secret, which was not stored and which this process does "
                "not have. Put the same value in the environment, and resume",
            )
        for mark, content in self._media.items():
            data = data.replace(mark, content)
        entries = self._serde.loads_typed((kind.removeprefix(_SAVES), data))
        if not kind.startswith(_SAVES):
            return [save for entry in reversed(entries) for save in self._from_whole(*entry)]
        saves = [Save(namespace, about, []) for namespace, about, _ in entries]
        for save, (_, _, values) in zip(saves, entries, strict=True):
            save.values.extend(self._whole(save, *value) for value in values)
        return saves

    def _shortened(self, save: Save, key: str, kind: str, data: bytes) -> tuple[Any, ...]:
        common = self._last.get((save.namespace, key), b"")[_HEADER:]
        if save.is_a_checkpoint:
            self._last[save.namespace, key] = data
        return key, kind, data.split(common, 1) if common else [data]

    def _whole(self, save: Save, key: str, kind: str, parts: list[bytes]) -> tuple[str, str, bytes]:
        data = self._last.get((save.namespace, key), b"")[_HEADER:].join(parts)
        if save.is_a_checkpoint:
            self._last[save.namespace, key] = data
        return key, kind, data

    def _from_whole(
        self, config: Any, parent: Any, checkpoint: Any, metadata: Any, writes: Any
    ) -> Iterator[Save]:
        def typed(values: Any) -> list[tuple[str, str, bytes]]:
            return [(key, *self._serde.dumps_typed(value)) for key, value in values]

        namespace = config["configurable"]["checkpoint_ns"]
        about = {
            "checkpoint": checkpoint | {"channel_values": {}},
            "metadata": metadata,
            "versions": checkpoint["channel_versions"],
            "id": parent and parent["configurable"]["checkpoint_id"],
        }
        yield Save(namespace, about, typed(checkpoint["channel_values"].items()))
        for task in dict.fromkeys(task for task, _, _ in writes):
            made = typed(write[1:] for write in writes if write[0] == task)
            yield Save(namespace, {"id": checkpoint["id"], "task": task, "path": ""}, made)
