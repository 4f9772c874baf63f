"""Finding a run's owner and user under a LangGraph host."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from retinue.core.events import RunStarted
from retinue.core.identity import Identity
from retinue.engine.inputs import checked_user
from retinue.engine.runtime.nesting import current_outer
from retinue.storage.hosted import note_refused, thread_user
from retinue.storage.store import Store


def hosted_identity(configurable: Mapping[str, Any]) -> Identity:
    """Return the outer run's identity, or else the authenticated user, or the config's `user`."""
    if outer := current_outer.get():
        return outer.step.view.record.started.identity
    return Identity(None, checked_user(_authenticated(configurable) or configurable.get("user")))


async def check_hosted_thread(
    checkpointer: Any, configurable: Mapping[str, Any], messages: Sequence[Any], *, resuming: bool
) -> list[str]:
    """Raise `Conflict` if the thread is another user's. A resume need not name the user again.

    A parent graph keeps a stranger's message even so. Returns the ids of such messages.
    """
    thread, who = configurable.get("thread_id"), hosted_identity(configurable)
    if not isinstance(checkpointer, BaseCheckpointSaver) or thread is None or current_outer.get():
        return []
    if resuming and who.user is None:
        return []
    first = who.user
    if not (configurable.get("checkpoint_ns") or _authenticated(configurable)):
        # A thread from before Retinue marked them names its user in its checkpoints.
        latest = await checkpointer.aget_tuple({"configurable": {"thread_id": str(thread)}})
        first = checked_user(latest.metadata.get("user") if latest else None) or first
    user, refused = await thread_user(checkpointer, str(thread), first)
    if user != who.user and configurable.get("checkpoint_ns"):
        unanswered = takewhile(lambda m: getattr(m, "type", "ai") != "ai", reversed(messages))
        await note_refused(checkpointer, str(thread), [m.id for m in unanswered if m.id])
    who.check_thread(str(thread), [user])
    return refused


async def check_stored_thread(store: Store, configurable: Mapping[str, Any]) -> None:
    """Raise `Conflict` if another user began the thread in the team's store."""
    if (thread := configurable.get("thread_id")) is not None and not current_outer.get():
        await store.check_thread(hosted_identity(configurable), str(thread))


def check_hosted_run(started: RunStarted, configurable: Mapping[str, Any]) -> None:
    """Raise `Conflict` for another user's run, since a client can put any run's id into a state."""
    who = hosted_identity(configurable)
    if who.user is not None or started.thread != str(configurable.get("thread_id")):
        who.check_thread(started.thread, [started.user])


def _authenticated(configurable: Mapping[str, Any]) -> Any:
    user = configurable.get("langgraph_auth_user")
    named = user.get("identity") if isinstance(user, Mapping) else getattr(user, "identity", None)
    return named or configurable.get("langgraph_auth_user_id")
