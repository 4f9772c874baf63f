"""A2A's methods, each in terms of the service."""

import math
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, NoReturn

from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import (
    PushNotificationNotSupportedError,
    TaskNotCancelableError,
    UnsupportedOperationError,
)
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import apply_history_length, validate_history_length

from retinue.core.events import RunEnded, TaskChanged
from retinue.server.a2a.caller import A2ACaller, serving
from retinue.server.a2a.card import agent_card
from retinue.server.a2a.incoming import NO_PUSH, accept
from retinue.server.a2a.listing import list_tasks
from retinue.server.a2a.tasks import artifacts_of, as_task, has_ended, standing_of, status_of
from retinue.server.folds import Standing
from retinue.server.service import Service


class Handler(RequestHandler):
    def __init__(self, service: Service) -> None:
        self._service = service

    async def on_message_send(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> a2a.Task:
        with serving(context) as caller:
            id = await self._accept(caller, params)
            if not params.configuration.return_immediately:
                await self._service.get(caller.owner, id, wait=math.inf)
            task = await self._task(caller, await self._standing(caller, id))
            return apply_history_length(task, params.configuration)

    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with serving(context) as caller, self._service.reading.place_for_a_stream(caller.owner):
            now = await self._standing(caller, await self._accept(caller, params))
            yield apply_history_length(await self._task(caller, now), params.configuration)
            async with aclosing(self._updates(caller, now)) as updates:
                async for update in updates:
                    yield update

    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with serving(context) as caller, self._service.reading.place_for_a_stream(caller.owner):
            now = await self._standing(caller, params.id)
            if has_ended(now.run):
                raise UnsupportedOperationError(f"Task {params.id} has ended. Get it instead.")
            yield as_task(now)
            async with aclosing(self._updates(caller, now)) as updates:
                async for update in updates:
                    yield update

    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        with serving(context) as caller:
            validate_history_length(params)
            task = await self._task(caller, await self._standing(caller, params.id))
            return apply_history_length(task, params)

    async def on_list_tasks(
        self, params: a2a.ListTasksRequest, context: ServerCallContext
    ) -> a2a.ListTasksResponse:
        with serving(context) as caller:
            return await list_tasks(self._service, caller, params)

    async def on_cancel_task(
        self, params: a2a.CancelTaskRequest, context: ServerCallContext
    ) -> a2a.Task:
        with serving(context) as caller:
            if not has_ended(run := (await self._standing(caller, params.id)).run):
                run = await self._service.cancel(caller.owner, params.id)
            if run.status != "cancelled":
                raise TaskNotCancelableError(f"Task {run.id} is {run.status} already.")
            return await self._task(caller, await self._standing(caller, run.id))

    async def on_get_extended_agent_card(
        self, params: a2a.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> a2a.AgentCard:
        with serving(context) as caller:
            return await agent_card(self._service, caller)

    async def _refuse_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise PushNotificationNotSupportedError(NO_PUSH)

    on_create_task_push_notification_config = _refuse_push
    on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = _refuse_push
    on_delete_task_push_notification_config = _refuse_push

    async def _accept(self, caller: A2ACaller, params: a2a.SendMessageRequest) -> str:
        validate_proto_required_fields(params)
        validate_history_length(params.configuration)
        return await accept(self._service, caller.owner, params)

    async def _standing(self, caller: A2ACaller, id: str) -> Standing:
        return await standing_of(self._service.reading, caller.owner, id)

    async def _task(self, caller: A2ACaller, now: Standing) -> a2a.Task:
        task = as_task(now)
        task.artifacts.extend(await self._artifacts(caller, now))
        return task

    async def _artifacts(self, caller: A2ACaller, now: Standing) -> list[a2a.Artifact]:
        return await artifacts_of(now.run, self._service.store.blobs, caller.base_url)

    async def _changes(self, since: Standing) -> AsyncGenerator[TaskChanged]:
        async with aclosing(self._service.reading.events(since.run.id, since.length)) as events:
            async for frames in events:
                for frame in frames:
                    match frame.type in ("task_changed", "run_ended") and frame.event():
                        case TaskChanged() as change:
                            yield change
                        case RunEnded(status=status) if status != "needs_input":
                            return

    async def _updates(self, caller: A2ACaller, since: Standing) -> AsyncGenerator[Event]:
        """One for each change to a task of the run, then the artifacts, then how it rests."""
        run = since.run
        if run.status not in ("queued", "running"):
            return
        ids: dict[str, Any] = {"task_id": run.id, "context_id": run.thread}
        async with aclosing(self._changes(since)) as changes:
            async for event in changes:
                if since.owner == caller.owner:
                    status = a2a.TaskStatus(state=a2a.TASK_STATE_WORKING)
                    status.timestamp.FromMicroseconds(int(event.time * 1e6))
                    about = event.model_dump(include={"task", "agent", "status"})
                    yield a2a.TaskStatusUpdateEvent(**ids, status=status, metadata=about)
        now = await self._standing(caller, run.id)
        for artifact in await self._artifacts(caller, now):
            yield a2a.TaskArtifactUpdateEvent(**ids, artifact=artifact, last_chunk=True)
        yield a2a.TaskStatusUpdateEvent(
            **ids, status=status_of(now), metadata={"status": now.run.status}
        )
