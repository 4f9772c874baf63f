"""An owner's tasks, a page at a time."""

from contextlib import suppress

from a2a.types import a2a_pb2 as a2a
from a2a.utils import task as sdk
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE

from retinue.core.errors import InputError
from retinue.core.run import RunSummary
from retinue.server.a2a.caller import A2ACaller
from retinue.server.a2a.tasks import STATES, artifacts_of, as_task, standing_of
from retinue.server.errors import NotFound
from retinue.server.service import Service
from retinue.storage.store import RunFilter, Unreadable

MAX_LISTED = 1_000


async def list_tasks(
    service: Service, caller: A2ACaller, wanted: a2a.ListTasksRequest
) -> a2a.ListTasksResponse:
    """The task whose state changed last comes first."""
    size = wanted.page_size if wanted.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
    sdk.validate_page_size(size)
    sdk.validate_history_length(wanted)
    runs = await _matching(service, caller.owner, wanted)
    listed = a2a.ListTasksResponse(page_size=size, total_size=len(runs))
    runs.sort(key=lambda run: _cursor(run).sort_key(), reverse=True)
    if wanted.page_token:
        if not (last := sdk.decode_list_tasks_cursor(wanted.page_token)):
            raise InputError("That is no page token. Give the nextPageToken of an earlier page.")
        runs = [run for run in runs if _cursor(run).sort_key() < last.sort_key()]
    if runs[size:]:
        listed.next_page_token = sdk.encode_list_tasks_cursor(_cursor(runs[size - 1]))
    for run in runs[:size]:
        with suppress(NotFound, Unreadable):  # deleted since, or damaged
            now = await standing_of(service.reading, caller.owner, run.id)
            if wanted.status and STATES[now.run.status] != wanted.status:
                continue  # it has moved on, or its run was resumed after the task had ended
            task = sdk.apply_history_length(as_task(now), wanted)
            if wanted.include_artifacts:
                blobs, base_url = service.store.blobs, caller.base_url
                task.artifacts.extend(await artifacts_of(now.run, blobs, base_url, inline=False))
            listed.tasks.append(task)
    return listed


async def _matching(
    service: Service, owner: str | None, wanted: a2a.ListTasksRequest
) -> list[RunSummary]:
    statuses = [status for status, state in STATES.items() if state == wanted.status]
    runs = []
    for status in statuses if wanted.status else [None]:
        thread = wanted.context_id or None
        runs += await service.listings.latest(owner, RunFilter(thread, status, last=MAX_LISTED))
    since = wanted.status_timestamp_after.ToMicroseconds() / 1e6
    return [run for run in runs if await _has_changed(service, owner, run, since)]


async def _has_changed(service: Service, owner: str | None, run: RunSummary, since: float) -> bool:
    if max(run.started, run.updated) >= since:
        return True
    if run.status == "running":  # its summary is not written again until it rests
        with suppress(NotFound, Unreadable):
            record = (await service.reading.shown_to(owner, run.id)).record
            return bool(record and record.last_time >= since)
    return False


def _cursor(run: RunSummary) -> sdk.ListTasksCursor:
    return sdk.ListTasksCursor(int(max(run.started, run.updated) * 1e9), run.id)
