"""Whose run it is under a LangGraph host."""

from collections.abc import Mapping
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from retinue.core.identity import Identity
from retinue.engine.nesting import current_outer
from retinue.engine.runs.inputs import checked_user
from retinue.storage.hosted import thread_user


def hosted_identity(configurable: Mapping[str, Any]) -> Identity:
    """The outer run's, else the user that the server authenticated, else the config's `user`."""
    if outer := current_outer.get():
        return outer.session.record.started.identity
    return Identity(None, checked_user(_authenticated(configurable) or configurable.get("user")))


async def check_hosted_thread(
    checkpointer: Any, configurable: Mapping[str, Any], *, resuming: bool
) -> None:
    """Raise `Conflict` if the thread is another user's. A resume need not name the user again."""
    thread, who = configurable.get("thread_id"), hosted_identity(configurable)
    if not isinstance(checkpointer, BaseCheckpointSaver) or thread is None or current_outer.get():
        return
    if resuming and who.user is None:
        return
    first = who.user
    if not (configurable.get("checkpoint_ns") or _authenticated(configurable)):
        # A thread from before Retinue marked them names its user in its checkpoints.
        latest = await checkpointer.aget_tuple({"configurable": {"thread_id": str(thread)}})
        first = checked_user(latest.metadata.get("user") if latest else None) or first
    who.check_thread(str(thread), [await thread_user(checkpointer, str(thread), first)])


def _authenticated(configurable: Mapping[str, Any]) -> Any:
    user = configurable.get("langgraph_auth_user")
    named = user.get("identity") if isinstance(user, Mapping) else getattr(user, "identity", None)
    return named or configurable.get("langgraph_auth_user_id")
