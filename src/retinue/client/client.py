"""A team on a server, used much as one in this process."""

import os
import time
import uuid
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, aclosing, suppress
from datetime import datetime
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypedDict, Unpack
from urllib.parse import quote

import httpx2

from retinue.client.wire import LONG_POLL_SECONDS, Wire
from retinue.core.errors import Conflict, InputError, choices
from retinue.core.events import AnyEvent
from retinue.core.identity import Forgotten
from retinue.core.plan import Subtask
from retinue.core.result_types import as_result_type
from retinue.core.run import Run, is_a_bare_answer
from retinue.core.text import clip
from retinue.core.threads import in_thread, iterate, wait_for
from retinue.storage.archives import pack
from retinue.storage.gathering import gather
from retinue.storage.service.schedules import Schedule
from retinue.storage.snapshots import snapshots

if TYPE_CHECKING:
    from retinue.mapping.result import MapRun
    from retinue.mapping.table import Rows

FilePath = str | PathLike[str]


class WorkOptions(TypedDict, total=False):
    """The options of `Client.schedule`."""

    thread: str | None
    """The conversation to carry on; a new one by default."""
    user: str | None
    """Whom the run is for."""
    context: Mapping[str, Any] | None
    """First values for the shared context."""
    limits: Mapping[str, Any] | None
    """Limits for the run, no higher than the team's."""
    priority: int
    """From -100 to 100. When runs wait for a free place, the highest goes first."""


class SubmitOptions(WorkOptions, total=False):
    """The options of `Client.submit`, `Client.run` and `Client.stream`."""

    files: Iterable[FilePath] | FilePath
    """Local files and folders, which are uploaded."""
    result_type: Any
    """The type of the answer. The server is sent its JSON Schema, without its validators."""
    at: datetime | None
    """Start no sooner than this. Without a time zone, it is this machine's time."""
    key: str | None
    """The same key again starts no second run."""
    tokens: bool
    """Whether `follow` also gives the models' text as it is written."""
    may_approve: bool
    """Whether the request may answer its thread's open approval, if your token may."""


class ClientMapOptions(TypedDict, total=False):
    """The options of `Client.map`."""

    key: str | None
    """The same key again does only the rows that are not done."""
    result_type: Any
    """The type of each row's result."""
    out: FilePath | None
    """Where to write the table with its results."""
    first: int | None
    """Try only so many rows."""
    concurrency: int | None
    """How many rows are worked on at once."""
    user: str | None
    """Whom the run is for."""
    context: Mapping[str, Any] | None
    """First values for the shared context."""
    limits: Mapping[str, Any] | None
    """Limits for the run, no higher than the team's."""
    priority: int
    """From -100 to 100. When runs wait for a free place, the highest goes first."""


class Client:
    """Calls a served team. It holds nothing that needs closing, and any thread can use it."""

    def __init__(
        self, url: str = "http://127.0.0.1:8000", *, token: str | None = None, patience: float = 30
    ) -> None:
        """Make a client of the server at `url`.

        `token` defaults to RETINUE_TOKEN. For `patience` seconds, a call is tried again while the
        server is full or away.
        """
        self._wire = Wire(url, token or os.environ.get("RETINUE_TOKEN"), patience)

    def submit(self, request: str, **options: Unpack[SubmitOptions]) -> Run:
        """Queue a run of `request`, and return it at once.

        `options` are those of `SubmitOptions`, such as `thread`, `user`, `files` and `key`.
        """
        return wait_for(self.asubmit(request, **options))

    async def asubmit(self, request: str, **options: Unpack[SubmitOptions]) -> Run:
        """The same as `submit`, on the caller's event loop."""
        body = _checked(options, SubmitOptions)
        key, files = body.pop("key", None), body.pop("files", None) or ()
        if isinstance(at := body.get("at"), datetime):
            body["at"] = at.astimezone()
        if body.get("result_type") is not None:
            body["result_type"] = as_result_type(body["result_type"]).schema
        if files:
            listed = [files] if isinstance(files, str | PathLike) else [*files]
            body["files"] = await self._upload(listed)
        return await self._post("/runs", {"request": request, **body}, key)

    def run(self, request: str, **options: Unpack[SubmitOptions]) -> Run:
        """Submit `request` with the `options` of `submit`, and wait for its run.

        Returns once the run ends or needs an answer.
        """
        return wait_for(self.arun(request, **options))

    async def arun(self, request: str, **options: Unpack[SubmitOptions]) -> Run:
        """The same as `run`, on the caller's event loop."""
        return await self.aresult((await self.asubmit(request, **options)).id)

    def map(
        self, rows: "Rows", *, agent: str, task: str, **options: Unpack[ClientMapOptions]
    ) -> "MapRun":
        """Have the server's `agent` do `task` for each of the `rows`, as `Team.map` does.

        Only the columns that `task` names are sent. `options` are those of `ClientMapOptions`.
        """
        return wait_for(self.amap(rows, agent=agent, task=task, **options))

    async def amap(
        self, rows: "Rows", *, agent: str, task: str, **options: Unpack[ClientMapOptions]
    ) -> "MapRun":
        """The same as `map`, on the caller's event loop."""
        from retinue.mapping.result import LocalMap

        body = _checked(options, ClientMapOptions)
        first, out, key = (body.pop(name, None) for name in ("first", "out", "key"))
        local = await in_thread(LocalMap, rows, task, first, out)
        if body.get("result_type") is not None:
            body["result_type"] = as_result_type(body["result_type"]).schema
        with TemporaryDirectory() as folder:
            await in_thread(local.table.write_cells_for, task, cells := Path(folder, "rows.jsonl"))
            (body["table"],) = await self._upload([cells])
        run = await self._post("/runs/maps", {"agent": agent, "task": task, **body}, key)
        goes_on = run.status not in ("queued", "running", "needs_input", "done")
        run = await (self.aresume(run.id) if goes_on else self.aresult(run.id))
        return await in_thread(local.finished, run)

    def result(self, run_id: str, *, timeout: float | None = None) -> Run:
        """Wait until the run `run_id` ends or needs an answer, and return it.

        After `timeout` seconds it raises `TimeoutError`, and the run goes on.
        """
        return wait_for(self.aresult(run_id, timeout=timeout))

    async def aresult(self, run_id: str, *, timeout: float | None = None) -> Run:  # noqa: ASYNC109
        """The same as `result`, on the caller's event loop."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            wait = max(0, min(LONG_POLL_SECONDS, deadline - time.monotonic()))
            run = _run(await self._wire.call("GET", _path(run_id), params={"wait": wait}))
            if run.status not in ("queued", "running"):
                return run
            if time.monotonic() >= deadline:
                raise TimeoutError(f"Run {run_id} is still {run.status} after {timeout} s.")

    def get(self, run_id: str) -> Run:
        """Return the run `run_id` as it stands."""
        return wait_for(self.aget(run_id))

    async def aget(self, run_id: str) -> Run:
        """The same as `get`, on the caller's event loop."""
        return _run(await self._wire.call("GET", _path(run_id)))

    def runs(
        self,
        *,
        thread: str | None = None,
        status: str | None = None,
        user: str | None = None,
        last: int = 100,
    ) -> list[Run]:
        """Return your `last` so many runs, and those that wait for your approval.

        The oldest is first. `thread`, `status` and `user` each keep only the runs that have that
        value.
        """
        return wait_for(self.aruns(thread=thread, status=status, user=user, last=last))

    async def aruns(
        self,
        *,
        thread: str | None = None,
        status: str | None = None,
        user: str | None = None,
        last: int = 100,
    ) -> list[Run]:
        """The same as `runs`, on the caller's event loop."""
        wanted = {"thread": thread, "status": status, "user": user, "last": last}
        listed = await self._wire.call("GET", "/runs", params=wanted)
        runs = []
        for summary in listed.json():
            with suppress(InputError):  # it was deleted since, or is damaged
                runs.append(await self.aget(summary["id"]))
        return runs

    def stats(self, *, user: str | None = None) -> dict[str, Any]:
        """Return the usage and cost of your latest thousand runs, or of one `user`'s.

        The dict is what `retinue stats --json` prints.
        """
        return wait_for(self.astats(user=user))

    async def astats(self, *, user: str | None = None) -> dict[str, Any]:
        """The same as `stats`, on the caller's event loop."""
        return dict((await self._wire.call("GET", "/stats", params={"user": user})).json())

    def forget(self, user: str) -> Forgotten:
        """Remove all that the server has stored of your `user`, and report what went."""
        return wait_for(self.aforget(user))

    async def aforget(self, user: str) -> Forgotten:
        """The same as `forget`, on the caller's event loop."""
        reply = await self._wire.call("DELETE", f"/users/{_part(user)}")
        return Forgotten.model_validate_json(reply.content)

    def stream(self, request: str, **options: Unpack[SubmitOptions]) -> Iterator[AnyEvent]:
        """Submit `request` with the `options` of `submit`, and yield its events and tokens.

        Leaving early does not cancel the run.
        """
        return iterate(self.astream(request, **options))

    async def astream(
        self, request: str, **options: Unpack[SubmitOptions]
    ) -> AsyncGenerator[AnyEvent, None]:
        """The same as `stream`, on the caller's event loop."""
        streaming: SubmitOptions = {"tokens": True, **options}
        async with aclosing(self.afollow((await self.asubmit(request, **streaming)).id)) as events:
            async for event in events:
                yield event

    def follow(self, run_id: str, *, after: int = 0) -> Iterator[AnyEvent]:
        """Yield the events of the run `run_id`, until it ends or needs an answer.

        `after` is how many to skip. A broken stream is resumed.
        """
        return iterate(self.afollow(run_id, after=after))

    async def afollow(self, run_id: str, *, after: int = 0) -> AsyncGenerator[AnyEvent, None]:
        """The same as `follow`, on the caller's event loop."""
        async with aclosing(self._wire.events(f"{_path(run_id)}/events", after)) as events:
            async for event in events:
                yield event

    def answer(self, run_id: str, answers: Any, *, tokens: bool = False) -> Run:
        """Give the run `run_id` its `answers`, by question id, and return it at once.

        With `tokens`, `follow` also gives the models' text as it is written.
        """
        return wait_for(self.aanswer(run_id, answers, tokens=tokens))

    async def aanswer(self, run_id: str, answers: Any, *, tokens: bool = False) -> Run:
        """The same as `answer`, on the caller's event loop."""
        if is_a_bare_answer(answers, questions := (await self.aget(run_id)).questions):
            ids = [question.id for question in questions]
            if len(ids) != 1:
                raise InputError(
                    f"Say which question that answers, by its id. Open: {', '.join(ids) or 'none'}."
                )
            answers = {ids[0]: answers}
        return await self._post(f"{_path(run_id)}/answers", {"answers": answers, "tokens": tokens})

    def resume(
        self, run_id: str, answers: Any = None, *, limits: Mapping[str, Any] | None = None
    ) -> Run:
        """Carry on the run `run_id`, and wait until it ends or needs an answer.

        Give `answers` to its open questions, or higher `limits` to a run that stopped.
        """
        return wait_for(self.aresume(run_id, answers, limits=limits))

    async def aresume(
        self, run_id: str, answers: Any = None, *, limits: Mapping[str, Any] | None = None
    ) -> Run:
        """The same as `resume`, on the caller's event loop."""
        if answers is None:
            try:
                await self._post(f"{_path(run_id)}/resume", {"limits": limits})
            except Conflict:  # it is on its way already, which will do unless limits were given
                if limits:
                    raise
        elif limits:
            raise InputError("Give answers or limits, not both: only a stopped run takes limits.")
        else:
            await self.aanswer(run_id, answers)
        return await self.aresult(run_id)

    def cancel(self, run_id: str, *, task: str | None = None) -> Run:
        """Stop the run `run_id`, which can then be resumed, or only its subtask `task`."""
        return wait_for(self.acancel(run_id, task=task))

    async def acancel(self, run_id: str, *, task: str | None = None) -> Run:
        """The same as `cancel`, on the caller's event loop."""
        return _run(await self._wire.call("POST", f"{_path(run_id)}/cancel", body={"task": task}))

    def send(self, run_id: str, text: str, *, task: str | None = None) -> Run:
        """Send `text` to the run `run_id`, or only to its `task`, to be read on the next turn."""
        return wait_for(self.asend(run_id, text, task=task))

    async def asend(self, run_id: str, text: str, *, task: str | None = None) -> Run:
        """The same as `send`, on the caller's event loop."""
        return await self._post(f"{_path(run_id)}/messages", {"text": text, "task": task})

    def add_task(self, run_id: str, subtask: Subtask) -> str:
        """Add `subtask` to the run `run_id`, at work or paused, and return the task's id."""
        return wait_for(self.aadd_task(run_id, subtask))

    async def aadd_task(self, run_id: str, subtask: Subtask) -> str:
        """The same as `add_task`, on the caller's event loop."""
        body = {key: value for key, value in vars(subtask).items() if value}
        headers = {"idempotency-key": uuid.uuid4().hex}
        reply = await self._wire.call("POST", f"{_path(run_id)}/tasks", body=body, headers=headers)
        return str(reply.json()["id"])

    def read_file(self, run_id: str, path: str, version: int | None = None) -> bytes:
        """Return the file at `path` in the workspace of the run `run_id`.

        `version` picks an earlier version than the latest.
        """
        return wait_for(self.aread_file(run_id, path, version))

    async def aread_file(self, run_id: str, path: str, version: int | None = None) -> bytes:
        """The same as `read_file`, on the caller's event loop."""
        place = f"{_path(run_id)}/files/{_part(path)}"
        return (await self._wire.call("GET", place, params={"version": version})).content

    def diff(self, run_id: str) -> str:
        """Return what the run `run_id` changed in its files, as a patch for `git apply`."""
        return wait_for(self.adiff(run_id))

    async def adiff(self, run_id: str) -> str:
        """The same as `diff`, on the caller's event loop."""
        return (await self._wire.call("GET", f"{_path(run_id)}/diff")).content.decode()

    def schedule(
        self,
        name: str,
        request: str,
        *,
        cron: str,
        timezone: str = "UTC",
        **options: Unpack[WorkOptions],
    ) -> Schedule:
        """Submit `request` whenever `cron` matches in `timezone`.

        It replaces a schedule of the same `name`. `options` are those of `WorkOptions`.
        """
        return wait_for(self.aschedule(name, request, cron=cron, timezone=timezone, **options))

    async def aschedule(
        self,
        name: str,
        request: str,
        *,
        cron: str,
        timezone: str = "UTC",
        **options: Unpack[WorkOptions],
    ) -> Schedule:
        """The same as `schedule`, on the caller's event loop."""
        body = {
            "request": request,
            "cron": cron,
            "timezone": timezone,
            **_checked(options, WorkOptions),
        }
        reply = await self._wire.call("PUT", f"/schedules/{_part(name)}", body=body)
        return Schedule.model_validate_json(reply.content)

    def schedules(self) -> list[Schedule]:
        """Return your schedules."""
        return wait_for(self.aschedules())

    async def aschedules(self) -> list[Schedule]:
        """The same as `schedules`, on the caller's event loop."""
        return list(
            map(Schedule.model_validate, (await self._wire.call("GET", "/schedules")).json())
        )

    def unschedule(self, name: str) -> None:
        """Delete your schedule called `name`."""
        wait_for(self.aunschedule(name))

    async def aunschedule(self, name: str) -> None:
        """The same as `unschedule`, on the caller's event loop."""
        await self._wire.call("DELETE", f"/schedules/{_part(name)}")

    async def _upload(self, given: Sequence[FilePath]) -> list[str]:
        """Returns the ids of the uploads. A folder is sent as one archive."""
        await in_thread(gather, given)  # so that nothing is sent if one is unfit
        ids: list[str] = []
        for each in given:
            files = [*(await in_thread(gather, [each])).values()]
            with ExitStack() as kept:
                if await in_thread(lambda path: Path(path).expanduser().is_dir(), each):
                    archive = Path(kept.enter_context(TemporaryDirectory()), "folder.tgz")
                    await in_thread(pack, files, archive)
                    uploads = (await self._wire.call("POST", "/folders", body=archive)).json()
                else:
                    (copy,) = await in_thread(kept.enter_context, snapshots([files[0].source]))
                    name = {"name": files[0].spelled}
                    uploads = [
                        (await self._wire.call("POST", "/files", params=name, body=copy)).json()
                    ]
            ids += (upload["id"] for upload in uploads)
        return ids

    async def _post(self, path: str, body: Mapping[str, Any], key: str | None = None) -> Run:
        headers = {"idempotency-key": uuid.uuid4().hex if key is None else quote(str(key), " /:")}
        return _run(await self._wire.call("POST", path, body=body, headers=headers))

    def __repr__(self) -> str:
        return f"Client({self._wire.place!r})"


def _checked(options: Mapping[str, Any], kind: type) -> dict[str, Any]:
    if unknown := [key for key in options if key not in kind.__annotations__]:
        raise TypeError(
            f"Unknown option {unknown[0]!r}. {choices(unknown[0], kind.__annotations__)}"
        )
    return dict(options)


def _path(run_id: str) -> str:
    return f"/runs/{_part(run_id)}"


def _part(text: str) -> str:
    if not isinstance(text, str) or not text.strip("."):
        raise InputError(f"An id or a name is text, such as run.id, not {clip(repr(text), 60)}.")
    return quote(text, safe="", errors="replace")


def _run(reply: httpx2.Response) -> Run:
    return Run.model_validate_json(reply.content)
