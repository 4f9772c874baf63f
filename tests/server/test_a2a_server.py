"""The team as an A2A agent, called by the SDK's own client."""

import gc
import logging
import uuid
from contextlib import asynccontextmanager

import httpx
import pytest
from a2a.client import ClientConfig, create_client, minimal_agent_card
from a2a.helpers import get_data_parts, get_message_text, new_data_part
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors
from desk import desk, forever
from pydantic import BaseModel
from serving import TOKENS, Gate, echo, served

from retinue.testing import ask_user, call, delegate

CARD = "/.well-known/agent-card.json"


@asynccontextmanager
async def calling(server, name=None, card=None, **config):
    headers = {"authorization": f"Bearer {TOKENS[name]}"} if name else {}
    async with httpx.AsyncClient(headers=headers, timeout=30, verify=False) as http:
        config = ClientConfig(httpx_client=http, **{"streaming": False, **config})
        yield await create_client(card or server.url, config)


def message(*parts, **about):
    parts = [a2a.Part(text=part) if isinstance(part, str) else part for part in parts]
    about.setdefault("message_id", uuid.uuid4().hex)
    return a2a.SendMessageRequest(message=a2a.Message(role=a2a.ROLE_USER, parts=parts, **about))


async def send(client, *parts, **about):
    (reply,) = [reply async for reply in client.send_message(message(*parts, **about))]
    return reply.task


def answer(task):
    assert task.status.state == a2a.TASK_STATE_COMPLETED, task.status
    return task.artifacts[0].parts[0].text


def test_the_card_tells_of_the_team_only_with_a_token_and_is_right_behind_a_proxy(tmp_path):
    with served(desk({}, store=tmp_path)[0], tokens=TOKENS) as server:
        public = server.http.get(CARD)
        assert "billing" not in public.text
        assert public.json()["securitySchemes"]["bearer"]["httpAuthSecurityScheme"]
        assert public.json()["supportedInterfaces"][0]["url"] == f"{server.url}/a2a"
        assert server.http.post("/a2a", json={}).status_code == 401

        proxy = {"proto": "https", "host": "desk.example", "prefix": "/help"}
        headers = {f"x-forwarded-{key}": value for key, value in proxy.items()}
        card = server.acting_as("ada").http.get(CARD, headers=headers).json()
    assert [skill["id"] for skill in card["skills"]] == ["billing", "tech"]
    assert card["supportedInterfaces"][0]["url"] == "https://desk.example/help/a2a"


async def test_a_task_is_a_run_and_a_repeated_message_starts_no_second(tmp_path):
    team, model = desk({"billing": echo}, store=tmp_path)
    with served(team) as server:
        async with calling(server) as client:
            first = await send(client, "invoice 1", message_id="m")
            assert await send(client, "invoice 1", message_id="m") == first
            with pytest.raises(errors.InvalidParamsError, match="another request"):
                await send(client, "invoice 2", message_id="m")
            second = await send(client, "invoice 2", context_id=first.context_id)
        run = server.client.get(second.id)
    assert (answer(first), answer(second)) == ("Re: invoice 1", run.answer)
    assert run.thread == first.context_id and len(model.seen) == 2
    assert "Re: invoice 1" in [said.text for said in model.seen[1].messages]


async def test_files_go_in_and_come_out_with_the_typed_data(tmp_path, monkeypatch):
    class Total(BaseModel):
        total: int

    monkeypatch.setattr("retinue.server.a2a.tasks.MAX_INLINE_BYTES", 10)
    turns = [
        call("read_file", path="a.csv"),
        lambda seen: call("write_file", path="copy.txt", content=seen.last),
        call("write_file", path="long one.txt", content="x" * 11),
        '{"total": 3}',
    ]
    billing = {"tools": "read_file, write_file", "result_type": Total}
    with served(desk({"billing": turns}, billing=billing, store=tmp_path)[0]) as server:
        async with calling(server) as client:
            task = await send(client, "invoice", a2a.Part(raw=b"1,2", filename="a.csv"))
        _, data, copy, long = (artifact.parts[0] for artifact in task.artifacts)
        assert server.http.get(long.url).text == "x" * 11
    assert get_data_parts([data]) == [{"total": 3}]
    assert (copy.filename, copy.raw) == ("copy.txt", b"1,2")


async def test_questions_and_approvals_outlive_a_restart_and_take_follow_ups(tmp_path):
    def team(*turns):
        return desk({"billing": list(turns)}, billing={"approve": "refund"}, store=tmp_path)[0]

    with served(team(ask_user("Which order?"))) as server:
        async with calling(server) as client:
            task = await send(client, "invoice")
    assert task.status.state == a2a.TASK_STATE_INPUT_REQUIRED
    assert get_message_text(task.status.message) == "Which order?"

    with served(team(call("refund", order=9), echo)) as server:
        async with calling(server) as client:
            for _ in range(2):  # the repeat is not taken for an answer to the next question
                task = await send(client, "yes", task_id=task.id, message_id="m")
            (asked,) = get_data_parts(task.status.message.parts)[0]["questions"]
            assert (asked["kind"], asked["arguments"]) == ("approval", {"order": 9})
            with pytest.raises(errors.InvalidParamsError, match="takes yes, no"):
                await send(client, "maybe", task_id=task.id)
            edited = new_data_part({"decision": "yes", "arguments": {"order": 8}})
            task = await send(client, edited, task_id=task.id)
            with pytest.raises(errors.UnsupportedOperationError, match="asks nothing"):
                await send(client, "more", task_id=task.id)
    assert "order 8 refunded" in answer(task) and len(task.history) == 5


async def test_several_open_questions_are_answered_by_their_ids(tmp_path):
    script = {id: [ask_user(f"{id}?"), lambda seen: seen.last] for id in "abc"}
    script["supervisor"] = [delegate(*((id, "tech", "Ask") for id in "abc")), "Done."]
    with served(desk(script, store=tmp_path)[0]) as server:
        async with calling(server) as client:
            task = await send(client, "Go")
            ids = {q.task: q.id for q in server.client.get(task.id).questions}
            with pytest.raises(errors.InvalidParamsError, match="Several questions are open"):
                await send(client, "One", task_id=task.id)
            task = await send(client, new_data_part({"answers": {ids["a"]: "A"}}), task_id=task.id)
            assert task.status.state == a2a.TASK_STATE_INPUT_REQUIRED
            task = await send(client, f"{ids['b']}: B\nand more\n{ids['c']}: C", task_id=task.id)
        results = [t.result for t in server.client.get(task.id).tasks]
    assert results == ["Done.", "A", "B\nand more", "C"]


async def test_a_stream_and_a_subscription_end_with_the_artifacts_and_the_state(tmp_path):
    gate = Gate()
    with served(desk({"billing": gate}, store=tmp_path)[0]) as server:
        async with calling(server, streaming=True) as client:
            sent = client.send_message(message("invoice"))
            id = (await anext(sent)).task.id
            joined = client.subscribe(a2a.SubscribeToTaskRequest(id=id))
            assert (await anext(joined)).task.id == id
            gate.open()
            for stream in (sent, joined):
                *progress, artifact, last = [update async for update in stream]
                assert progress[-1].status_update.metadata["agent"] == "billing"
                assert artifact.artifact_update.artifact.parts[0].text == "Re: invoice"
                assert last.status_update.status.state == a2a.TASK_STATE_COMPLETED
            with pytest.raises(errors.UnsupportedOperationError):
                await anext(client.subscribe(a2a.SubscribeToTaskRequest(id=id)))


async def test_each_token_gets_lists_and_cancels_only_its_own_tasks(tmp_path):
    script = {"billing": forever, "tech": ["Fixed.", ValueError("boom")]}
    with served(desk(script, store=tmp_path)[0], tokens=TOKENS) as server:
        async with calling(server, "ada") as ada, calling(server, "bob") as bob:
            done, failed = await send(ada, "crash"), await send(ada, "crash")
            assert "boom" in get_message_text(failed.status.message)
            async with calling(server, "ada", polling=True) as hasty:
                busy = await send(hasty, "invoice")
            for attempt in (
                bob.get_task(a2a.GetTaskRequest(id=busy.id)),
                bob.cancel_task(a2a.CancelTaskRequest(id=busy.id)),
                send(bob, "Hello", task_id=busy.id),
            ):
                with pytest.raises(errors.TaskNotFoundError):
                    await attempt
            assert not (await bob.list_tasks(a2a.ListTasksRequest())).tasks

            busy = await ada.cancel_task(a2a.CancelTaskRequest(id=busy.id))
            assert busy.status.state == a2a.TASK_STATE_CANCELED
            with pytest.raises(errors.TaskNotCancelableError):
                await ada.cancel_task(a2a.CancelTaskRequest(id=done.id))

            async def listed(**wanted):
                page = await ada.list_tasks(a2a.ListTasksRequest(**wanted))
                return [task.id for task in page.tasks], page.next_page_token

            first, token = await listed(page_size=2)
            assert first == [busy.id, failed.id]
            assert await listed(page_token=token) == ([done.id], "")
            assert await listed(status=a2a.TASK_STATE_FAILED) == ([failed.id], "")
            assert await listed(context_id=done.context_id) == ([done.id], "")
            assert await listed(status_timestamp_after=busy.status.timestamp) == ([busy.id], "")


async def test_a_message_may_be_only_a_file_or_only_data(tmp_path):
    team = desk({"billing": echo}, billing={"patterns": r"\w"}, store=tmp_path)[0]
    with served(team) as server:
        async with calling(server) as client:
            filed = await send(client, a2a.Part(raw=b"1,2", filename="a.csv"))
            assert "a.csv" in answer(filed) and server.client.read_file(filed.id, "a.csv") == b"1,2"
            assert answer(await send(client, new_data_part({"order": 42}))).endswith("42}")


@pytest.mark.parametrize("method", ["SendMessage", "SendStreamingMessage"])
def test_integers_go_out_as_integers(tmp_path, method):
    team = desk({"billing": ['{"total": 42}']}, billing={"result_type": dict}, store=tmp_path)[0]
    said = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "invoice"}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": said}}
    with served(team) as server:
        reply = server.http.post("/a2a", json=body, headers={"a2a-version": "1.0"})
    assert '"data":{"total":42}' in reply.text.replace(" ", "")


async def test_a_task_that_has_ended_stays_so_though_its_run_is_resumed(tmp_path):
    script = {"tech": [ValueError("boom"), ask_user("Which?"), "Fixed."]}
    with served(desk(script, store=tmp_path)[0]) as server:
        async with calling(server) as client:
            failed = await send(client, "crash")
            assert server.client.resume(failed.id).status == "needs_input"
            with pytest.raises(errors.UnsupportedOperationError):
                await send(client, "That", task_id=failed.id)
            with pytest.raises(errors.TaskNotCancelableError):
                await client.cancel_task(a2a.CancelTaskRequest(id=failed.id))
            assert server.client.resume(failed.id, "That").status == "done"
            assert await client.get_task(a2a.GetTaskRequest(id=failed.id)) == failed
            completed = a2a.ListTasksRequest(status=a2a.TASK_STATE_COMPLETED)
            assert not (await client.list_tasks(completed)).tasks
    assert failed.status.state == a2a.TASK_STATE_FAILED


async def test_a_list_begins_with_the_task_that_changed_last(tmp_path):
    with served(
        desk({"billing": [ask_user("?"), "Ok"], "tech": echo}, store=tmp_path)[0]
    ) as server:
        async with calling(server) as client:
            older, newer = await send(client, "invoice"), await send(client, "crash")
            await send(client, "So", task_id=older.id)
            listed = await client.list_tasks(a2a.ListTasksRequest())
    assert [task.id for task in listed.tasks] == [older.id, newer.id]


@pytest.fixture
def no_garbage():
    """A client that another test has left would be closed, and complain, on this test's loop."""
    gc.collect()


async def test_no_request_names_a_url_and_mistakes_stay_out_of_the_log(
    no_garbage, tmp_path, caplog
):
    with served(desk({}, store=tmp_path)[0]) as server:
        hook = a2a.TaskPushNotificationConfig(url=f"{server.url}/health")
        async with calling(server) as client:
            with pytest.raises(errors.ContentTypeNotSupportedError, match="fetches no URL"):
                await send(client, "invoice", a2a.Part(url=hook.url))
            with pytest.raises(errors.PushNotificationNotSupportedError):
                await client.create_task_push_notification_config(hook)
            with pytest.raises(errors.InvalidParamsError, match="out of the workspace"):
                await send(client, "invoice", a2a.Part(raw=b"x", filename="../a"))
            for parts in ([], [" "]):
                with pytest.raises(errors.InvalidParamsError):
                    await send(client, *parts)
        async with calling(server, push_notification_config=hook) as client:
            with pytest.raises(errors.PushNotificationNotSupportedError):
                await send(client, "invoice")
        odd = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": ["x"]}}
        assert server.http.post("/a2a", json=odd).json()["error"]["code"] == -32602
        assert server.http.get("/runs").json() == []
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


async def test_a_full_queue_says_to_try_later(tmp_path):
    team = desk({"billing": forever}, store=tmp_path)[0]
    with served(team, concurrency=1, queue=1) as server:
        async with calling(server, polling=True) as client:
            with pytest.raises(errors.InternalError, match="queue is full") as refusal:
                for _ in range(3):
                    await send(client, "invoice")
    assert refusal.value.__cause__.response.status_code == 429


@pytest.mark.parametrize("streaming", [False, True])
async def test_a_client_of_version_0_3_is_served(tmp_path, streaming):
    with served(desk({"billing": [ask_user("Which?"), echo]}, store=tmp_path)[0]) as server:
        card = minimal_agent_card(server.http.get(CARD).json()["url"], ["JSONRPC"])
        card.supported_interfaces[0].protocol_version, card.capabilities.streaming = "0.3", True
        async with calling(server, card=card, streaming=streaming) as client:
            id = [reply async for reply in client.send_message(message("invoice"))][0].task.id  # noqa: RUF015
            assert [reply async for reply in client.send_message(message("9", task_id=id))]
            assert answer(await client.get_task(a2a.GetTaskRequest(id=id))) == "Re: 9"


def test_without_the_extra_the_server_works_as_before(tmp_path, monkeypatch):
    monkeypatch.setattr("retinue.server.routes.endpoints.find_spec", lambda _: None)
    with served(desk({"billing": echo}, store=tmp_path)[0]) as server:
        refused = server.http.get(CARD)
        assert refused.status_code == 404 and '"a2a" extra' in refused.json()["detail"]
        assert server.client.run("invoice").answer == "Re: invoice"
