"""The compiled graphs as a host gets them. Only public methods are overridden."""

from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.types import Command, StateUpdate

from retinue.core.errors import InputError
from retinue.core.internals import Graph, checkpointer_in, for_blocking_caller, runtime_in
from retinue.core.names import SUPERVISOR
from retinue.core.threads import iterate, wait_for
from retinue.engine.host.caller_config import hosted_deps
from retinue.engine.host.guarding import guarded_input
from retinue.engine.host.identity import check_hosted_thread, check_stored_thread, hosted_identity
from retinue.engine.host.invocation import Invocation
from retinue.engine.host.sessions import redactor_for
from retinue.engine.request_guards import RequestGuards
from retinue.engine.runtime.dependencies import run_caller
from retinue.engine.wiring.roster import roster_of
from retinue.toolkit.results import pairs_of
from retinue.tracing.exports import langsmith_settings

Supersteps = Sequence[Sequence[StateUpdate]]

_END = object()


class _AsyncGraph(Graph):
    """A graph of coroutines that a blocking caller can use all the same."""

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Iterator[Any]:
        graph, config = for_blocking_caller(self, ensure_config(config))
        chunks: Any = graph.astream(input, config, **options)
        yield from iterate(chunks)

    def bulk_update_state(self, config: RunnableConfig, supersteps: Supersteps) -> RunnableConfig:
        graph, config = for_blocking_caller(self, config)
        return wait_for(graph.abulk_update_state(config, supersteps))


class ReadOnlyGraph(_AsyncGraph):
    """The agent subgraph. Its state only shows the journal, so an edit would have no effect."""

    async def abulk_update_state(
        self, config: RunnableConfig, supersteps: Supersteps
    ) -> RunnableConfig:
        if any(update[0] for updates in supersteps for update in updates):
            raise InputError(
                "An agent's own state cannot be edited. In the team's state you can change a "
                "shared key, the agent or the request."
            )
        return await super().abulk_update_state(config, supersteps)


class HostedGraph(_AsyncGraph):
    """The team graph. It closes its run however an invocation ends."""

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> AsyncGenerator[Any, None]:
        inherited = config if config and "configurable" in config else ensure_config(config)
        given = inherited["configurable"]
        async with Invocation(names_a_checkpoint=bool(given.get("checkpoint_id"))) as invocation:
            # Before a stranger's message enters the thread's state. Inside another graph it has.
            resuming = _only_resumes(input) or bool(given.get("checkpoint_ns"))
            said = input.get("messages") if isinstance(input, dict) else None
            checkpointer = checkpointer_in(given, self.checkpointer)
            messages = said if isinstance(said, list) else []
            roster = roster_of(self)
            if roster and roster.shared.store and not resuming:
                await check_stored_thread(roster.shared.store, given)
            await check_hosted_thread(checkpointer, given, messages, resuming=resuming)
            input = await self._guarded(input, given, options.get("context"))
            with self._filtered_tracing(inherited) as filtered:
                chunks: Any = super().astream(input, invocation.config(filtered or {}), **options)
            async with aclosing(chunks):
                while True:
                    # Entered anew each time, since a caller may ask for each chunk in another task.
                    with self._filtered_tracing(None):
                        if (chunk := await anext(chunks, _END)) is _END:
                            return
                    yield chunk

    async def abulk_update_state(
        self, config: RunnableConfig, supersteps: Supersteps
    ) -> RunnableConfig:
        """Before a turn's first step LangGraph takes an edit for input, and drops all other keys.

        `join` leads to the supervisor too, and can write any key.
        """
        given = config.get("configurable", {})
        supersteps = [
            [StateUpdate(await self._guarded(each[0], given), *each[1:]) for each in updates]
            for updates in supersteps
        ]
        match supersteps:
            case [[(dict() as values, None | "__start__", *_)]]:
                if (await self.aget_state(config)).next == (SUPERVISOR,):
                    supersteps = [[StateUpdate(values, "join")]]
        return await super().abulk_update_state(config, supersteps)

    async def _guarded(
        self, given: Any, configurable: Mapping[str, Any], context: Any = None
    ) -> Any:
        roster = roster_of(self)
        if not (roster and roster.settings.guards.request):
            return given
        is_inherited = context is None and bool(configurable.get("checkpoint_ns"))
        context = runtime_in(configurable).context if context is None else context
        deps = hosted_deps(roster.settings, configurable, context, is_inherited=is_inherited)
        shared = {
            key: value
            for key, value in pairs_of(given.update if isinstance(given, Command) else given)
            if key in roster.shared_keys
        }
        thread = str(configurable.get("thread_id", ""))
        who = run_caller("", hosted_identity(configurable).user, thread, shared)
        return await guarded_input(
            given, RequestGuards(roster.settings, redactor_for(roster), who, deps)
        )

    @contextmanager
    def _filtered_tracing(self, config: RunnableConfig | None) -> Iterator[RunnableConfig | None]:
        """Apply the team's `tracing` inside. Gives the config with its tracers filtered."""
        roster = roster_of(self)
        assert roster
        redactor = cache(roster.redactor)
        before = var_child_runnable_config.set(config or var_child_runnable_config.get())
        try:
            with langsmith_settings(roster.settings.tracing, lambda text: redactor().text(text)):
                yield var_child_runnable_config.get()
        finally:
            var_child_runnable_config.reset(before)


def _only_resumes(input: Any) -> bool:
    return input is None or (isinstance(input, Command) and not (input.update or input.goto))
