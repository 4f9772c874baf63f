"""All that Retinue takes from LangGraph beyond its public API, each with the reason.

The tests of this module fail when a LangGraph release moves any of it.
"""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any, Literal, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph._internal._scratchpad import PregelScratchpad
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime

from retinue.core.callbacks import inherited_handlers
from retinue.core.threads import in_thread

Graph = CompiledStateGraph[Any, Any, Any, Any]
G = TypeVar("G", bound=Graph)

INVOCATION = "__pregel_retinue_host"
"""A key of `configurable`. LangGraph leaves those with this prefix out of checkpoints."""

_CHECKPOINTER = "__pregel_checkpointer"
_READ = "__pregel_read"
_RUNTIME, _SCRATCHPAD, _SEND = "__pregel_runtime", "__pregel_scratchpad", "__pregel_send"
_RESUME, _NO_TASK = "__resume__", "00000000-0000-0000-0000-000000000000"

ASKING = "__interrupt__", _RESUME
"""The channels in which a task saves its interrupts and its answers. No state shows the latter."""


def checkpointer_in(configurable: Mapping[str, Any], own: Any = None) -> Any:
    """The checkpointer in use, if any. A server or a parent graph passes it in the config."""
    found = configurable.get(_CHECKPOINTER, own)
    return found if isinstance(found, BaseCheckpointSaver) else None


def read_state(keys: Iterable[str]) -> dict[str, Any]:
    """The state of the current node's graph. A node that a `Send` starts is not given it."""
    state: dict[str, Any] = get_config()["configurable"][_READ](list(keys), False)
    return state


def streamed_messages() -> Literal["chunks", "whole"] | None:
    """How the host's stream of `messages` is read, if it is. There is no public way to ask."""
    readers = {type(handler).__name__ for handler in inherited_handlers() or ()}
    if "StreamMessagesHandlerV2" in readers:
        return "whole"
    return "chunks" if "StreamMessagesHandler" in readers else None


def as_in_a_node(runtime: Runtime[Any], answers: Sequence[Any]) -> dict[str, Any]:
    """The keys of `configurable` with which `get_runtime` and `interrupt` work outside a node.

    Each `interrupt` returns the next of the answers, and raises once there is none.
    """
    counters = {f"{of}_counter": count().__next__ for of in ("call", "interrupt", "subgraph")}
    pad = PregelScratchpad(
        step=0, stop=0, get_null_resume=lambda _: None, resume=[*answers], **counters
    )
    return {_RUNTIME: runtime, _SCRATCHPAD: pad, _SEND: lambda _: None, "checkpoint_ns": ""}


def runtime_in(configurable: Mapping[str, Any]) -> Runtime[Any]:
    """Return the runtime of the graph whose node has this config.

    `get_runtime` can read only the current graph's.
    """
    found: Runtime[Any] = configurable.get(_RUNTIME) or Runtime()
    return found


async def drop_bare_answer() -> None:
    """Delete the value of a `Command(resume=value)` from the outermost graph's checkpoint.

    LangGraph keeps it until that graph's step ends. `invoke(None)` would give it to the step's
    next interrupt, and so approve a second call with the first one's yes.
    """
    configurable = get_config()["configurable"]
    if checkpointer := checkpointer_in(configurable):
        outermost = {"checkpoint_ns": "", "checkpoint_id": configurable["checkpoint_map"][""]}
        config = {"configurable": {"thread_id": str(configurable["thread_id"]), **outermost}}
        await checkpointer.aput_writes(config, [(_RESUME, None)], _NO_TASK)


def request_time(configurable: Mapping[str, Any]) -> float:
    """Return when a LangGraph server received the request, or infinity without a server."""
    return float(configurable.get("__request_start_time_ms__", math.inf) + 1) / 1000


def as_subclass(graph: Graph, kind: type[G]) -> G:
    """A copy of the graph. `compile` cannot be told which class to make."""
    return kind(**{name: value for name, value in vars(graph).items() if name != "__orig_class__"})


def show_subgraph(graph: Graph, nodes: Iterable[str], subgraph: Graph) -> None:
    """Say which subgraph the nodes run. LangGraph finds only one that a node's own code names."""
    for name in nodes:
        graph.nodes[name].subgraphs = [subgraph]


def for_blocking_caller(graph: G, config: RunnableConfig) -> tuple[G, RunnableConfig]:
    """Copies whose checkpointer has async methods, as the nodes are async and it may not be."""
    configurable = dict(config.get("configurable", {}))
    if inherited := checkpointer_in(configurable):
        configurable[_CHECKPOINTER] = _awaitable(inherited)
    own = graph.copy({"checkpointer": _awaitable(graph.checkpointer)})
    return own, {**config, "configurable": configurable}


def _awaitable(checkpointer: Any) -> Any:
    if isinstance(checkpointer, InMemorySaver) or not isinstance(checkpointer, BaseCheckpointSaver):
        return checkpointer

    async def alist(*arguments: Any, **options: Any) -> Any:
        for saved in await in_thread(lambda: [*checkpointer.list(*arguments, **options)]):
            yield saved

    twin: Any = copy.copy(checkpointer)
    twin.alist = alist
    for name in ("get_tuple", "put", "put_writes", "get_delta_channel_history"):
        setattr(twin, f"a{name}", partial(in_thread, getattr(checkpointer, name)))
    return twin
