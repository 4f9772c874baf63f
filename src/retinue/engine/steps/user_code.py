"""What a user's tools and hooks find around them: the caller, the state and LangGraph's runtime."""

import copy
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Literal

from langchain_core.callbacks import (
    AsyncCallbackManager,
    BaseCallbackHandler,
    dispatch_custom_event,
)
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.runtime import Runtime

from retinue.core.callbacks import without_streams
from retinue.core.caller import Caller, idempotency_key
from retinue.core.internals import as_in_a_node
from retinue.core.limits import MAX_ARGUMENT_CHARS, MAX_REQUEST_CHARS
from retinue.core.task_record import CallRecord
from retinue.core.values import check_value, digest_of
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.step import Step
from retinue.engine.steps.prompt import build_prompt
from retinue.toolkit.values import as_storable, as_text

Role = Literal["tool", "middleware", "hook"]


class UserCode:
    """What a user's code sees in one step or call, with the shared keys as they are now."""

    def __init__(self, step: Step, call: CallRecord | None = None) -> None:
        self.step, self.call = step, call
        self.shared = _SharedValues(step)

    @property
    def is_guarded(self) -> bool:
        """Whether an answer guard has yet to see what the agent says, here or in an outer team."""
        step: Step | None = self.step
        while step and not step.member.hooks.answer_guards:
            step = step.outer
        return step is not None

    async def caller(self) -> Caller:
        step, started, call = self.step, self.step.view.record.started, self.call
        workspace = step.workspace(approved=bool(call and call.approval))
        await step.resources.fetch_contents(workspace.table)

        async def write(path: str, content: bytes) -> None:
            await step.scheduler.on_its_loop(workspace.write(path, content))

        return Caller(
            started.run,
            step.task.id,
            step.task.agent,
            idempotency_key(started.run, step.task.id, call.id if call else ""),
            workspace.paths(),
            started.user,
            started.thread,
            self.shared,
            await step.resources.deps.get(),
            write,
        )

    def state(self) -> dict[str, Any]:
        """The shared keys, and the agent's messages up to the one that makes the current calls."""
        messages = [*build_prompt(self.step.view, self.step.task).messages[1:]]
        while self.call and isinstance(messages[-1], ToolMessage):
            messages.pop()
        return {**self.shared, "messages": numbered(messages)}

    def configurable(self) -> dict[str, Any]:
        """What a host's caller has configured, under the run's own thread and identity."""
        started = self.step.view.record.started
        own = {"thread_id": started.thread, "user": started.user, "owner": started.owner}
        return {k: v for k, v in (self.step.resources.configurable | own).items() if v is not None}

    def answers(self, role: Role) -> list[Any]:
        """List what the code's calls of `interrupt` return, in order."""
        asked = self.call.questions if self.call else self.step.task.turn_interrupts
        return [q.answer.as_given() for q in asked if q.interrupts == role and q.answer]

    @asynccontextmanager
    async def running(self, role: Role, *handlers: BaseCallbackHandler) -> AsyncIterator[None]:
        """Inside, `get_runtime`, `get_store`, `get_stream_writer` and `interrupt` work."""
        step, outside = self.step, var_child_runnable_config.get() or {}
        deps = await step.resources.deps.get()
        runtime = Runtime(context=deps, store=step.resources.store, stream_writer=step.report)
        callbacks: Any = outside.get("callbacks") or AsyncCallbackManager([], [], uuid.uuid4())
        may_hold_the_answer = self.is_guarded and role != "tool"
        callbacks = without_streams(callbacks) if may_hold_the_answer else callbacks.copy()
        if not any(isinstance(each, CustomEvents) for each in callbacks.handlers):
            handlers = (*handlers, CustomEvents(step))
        for handler in handlers:
            callbacks.add_handler(handler)
        config = RunnableConfig(
            callbacks=callbacks,
            metadata=outside.get("metadata", {}),
            tags=[TAG_NOSTREAM] if self.is_guarded or role != "tool" else [],
            configurable=self.configurable() | as_in_a_node(runtime, self.answers(role)),
        )
        before = var_child_runnable_config.set(config)
        try:
            yield
        finally:
            var_child_runnable_config.reset(before)

    def ask(self, value: Any, role: Literal["tool", "middleware"]) -> str:
        """Ask the question that carries what `interrupt` was given, and return its id."""
        plain = plain_interrupt(value, role)
        return self.step.ask(as_text(plain), self.call, interrupts=role, value=plain)


class CustomEvents(BaseCallbackHandler):
    """Reports custom events as progress. With `relay_to`, that config's callbacks hear them too."""

    def __init__(self, step: Step, relay_to: RunnableConfig | None = None) -> None:
        self._step, self._relay_to = step, relay_to

    def on_custom_event(self, name: str, data: Any, **_: Any) -> None:
        self._step.report(data, name)
        if self._relay_to and not self._step.outer:
            dispatch_custom_event(name, data, config=self._relay_to)


class _SharedValues(Mapping[str, Any]):
    """The shared keys, as copies in their declared types. It notes which keys were asked for."""

    def __init__(self, step: Step) -> None:
        self._keys, record = step.view.roster.shared_keys, step.view.record
        self._values = self._keys.values_in(record)
        self.versions = {key: len(writes) for key, writes in record.context.items()}
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        return self._keys.typed(key, copy.deepcopy(self._values[key]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))

    def digests(self, keys: set[str]) -> dict[str, str]:
        return {
            f"key:{key}": digest_of(self._values.get(key), 16) for key in keys & self._keys.keys()
        }


def plain_interrupt(value: Any, raiser: str) -> Any:
    """What `interrupt` was given, as JSON has it. Raises `TaskEnded` if it cannot be stored."""
    try:
        check_value(value, MAX_ARGUMENT_CHARS + MAX_REQUEST_CHARS)
        return as_storable(value)
    except ValueError as error:
        raise TaskEnded(
            "failed", f"its {raiser} interrupted with a value that cannot be kept: {error}"
        ) from None


def numbered(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Give the messages ids that never vary, so that middleware which runs again sees no change."""
    for place, message in enumerate(messages):
        message.id = f"message-{place}"
    return [*messages]
