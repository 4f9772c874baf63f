"""A team as an AG-UI agent, through the real `@ag-ui/client` and on the wire."""

import base64
from typing import TypedDict

import pytest
from chatting import approve_in_inbox, sending, shop, until_cancelled, with_ag_ui_client
from desk import forever
from langchain_core.messages import AIMessage
from langgraph.types import Command
from serving import frames, until

from retinue.testing import call, delegate


class Basket(TypedDict):
    customer: str
    total: int


def user(text):
    return {"id": "1", "role": "user", "content": text}


def body(*messages, **more):
    return {"threadId": "chat", "runId": "run", "messages": messages, **more}


def post(caller, *messages, **more):
    return caller.http.post("/ag-ui", json=body(*messages, **more))


def events(caller, *messages, **more):
    response = post(caller, *messages, **more)
    assert response.status_code == 200, response.text
    return [frame["data"] for frame in frames(response.iter_lines())]


def text(events):
    return "".join(each["delta"] for each in events if each["type"] == "TEXT_MESSAGE_CONTENT")


def resuming(events, payload=None, status="resolved"):
    interrupts = events[-1]["outcome"]["interrupts"]
    return [
        {"interruptId": each["id"], "status": status, "payload": payload} for each in interrupts
    ]


def said(turn):
    return [(m["role"], m["content"]) for m in turn["messages"] if m.get("content")]


def test_the_real_client_edits_an_approval_and_answers_a_question(store):
    edit = {"approved": True, "editedArgs": {"amount": 50}}
    turns = [
        {"say": "invoice refund"},
        {"answer": edit},
        {"say": "A complaint"},
        {"answer": "No. 7"},
    ]
    with shop(store, approver="shop") as server:
        asked, approved, questioned, answered = with_ag_ui_client(server.url, *turns)
        (interrupt,), (tool_call,) = asked["interrupts"], asked["messages"][-1]["toolCalls"]
        assert (interrupt["reason"], interrupt["toolCallId"]) == ("tool_call", tool_call["id"])
        assert tool_call["function"] == {"name": "refund", "arguments": '{"amount": 500}'}
        *_, result, answer = approved["messages"]
        assert result["toolCallId"] == tool_call["id"] and "50 went back" in answer["content"]
        assert "TOOL_CALL_START" not in [event["type"] for event in approved["events"]]
        assert questioned["interrupts"][0]["message"] == "Which order?"
        assert "No. 7" in said(answered)[-1][1] and answered["interrupts"] == []
        assert server.refunded == [50] and len(server.client.runs(thread="chat")) == 2
        assert "tool" in [message.type for message in server.model.seen[-2].messages]


def test_the_real_client_shares_the_state_and_ends_with_only_the_text_that_stands(file):
    def add(amount: int) -> Command:
        return Command(update={"total": amount})

    script = [
        AIMessage("Adding.", tool_calls=[call("add", amount=7) | {"id": "1"}]),
        delegate(("a", "billing", "Look")),
        "A subtask's words.",
        AIMessage("It is cut o", response_metadata={"finish_reason": "length"}),
        "It is 7.",
    ]
    billing = {"tools": [add], "approve": (), "delegates_to": ["billing"]}
    with shop(file, script, billing=billing, state=Basket) as server:
        state = {"customer": "ana", "theme": "dark"}
        (turn,) = with_ag_ui_client(server.url, {"say": "invoice", "state": state})
        assert turn["state"] == state | {"total": 7}
        assert [words for role, words in said(turn) if role == "assistant"] == [
            "Adding.",
            "It is 7.",
        ]
        assert "subtask" not in text(turn["events"])


def test_no_text_is_sent_before_its_guard_has_passed_it(file):
    guards = {"answer": [lambda text: text.replace("4111", "****")]}
    with shop(file, ["The card is 4111."], guards=guards) as server:
        sent = events(server, user("invoice"))
        assert text(sent) == "The card is ****." and "4111" not in str(sent)


def test_without_the_right_an_approval_waits_in_the_inbox(file):
    with shop(file) as server:
        first = events(server, asked := user("invoice refund"))
        assert f"{server.url}/#/inbox" in first[-1]["outcome"]["interrupts"][0]["message"]
        yes = resuming(first, {"approved": True})
        assert post(server, asked, resume=yes).status_code == 403
        assert post(server.other, asked, resume=yes).status_code == 422
        assert text(events(server.other, user("invoice"))) == "Re: invoice"
        assert "500" not in server.model.seen[-1].text and server.refunded == []
        approve_in_inbox(server)
        last = events(server, asked, resume=resuming(first, status="cancelled"))
        assert text(last) == "Result: 500 went back" and last[-1]["outcome"] == {"type": "success"}


def test_a_message_beside_a_resume_is_heard_once_even_if_the_request_has_its_words(file):
    with shop(file, approver="shop") as server:
        first = events(server, asked := user("invoice refund by card"))
        for _ in range(2):
            events(server, asked, user("by card"), resume=resuming(first, {"approved": True}))
        (run,) = server.client.runs()
        said = server.http.get(f"/runs/{run.id}/messages").json()["messages"]
        assert [each["text"] for each in said].count("by card") == 1


def test_an_approval_spells_out_what_could_hide_or_reorder_its_arguments(file):
    script = [call("note", text="a\u202eb\U000e0041 می\u200cخواهم")]

    def note(text: str) -> str:
        return text

    with shop(
        file, script, approver="shop", billing={"tools": [note], "approve": "note"}
    ) as server:
        (interrupt,) = events(server, user("invoice"))[-1]["outcome"]["interrupts"]
        assert "a\\u202eb\\U000e0041 می\u200cخواهم" in interrupt["message"]


def test_only_a_well_formed_resume_approves_and_it_can_be_sent_again(file):
    with shop(file, approver="shop") as server:
        first = events(server, asked := user("invoice refund"))
        assert events(server, asked, user("yes"))[-1]["outcome"] == first[-1]["outcome"]
        for payload in ("yes", {"approved": "yes"}, {"approved": True, "editedArgs": {}}):
            assert post(server, asked, resume=resuming(first, payload)).status_code == 422
        assert server.refunded == []
        for _ in range(2):
            last = events(server, asked, resume=resuming(first, {"approved": True}))
            assert (last[-1]["outcome"], server.refunded) == ({"type": "success"}, [500])


@pytest.mark.parametrize(
    ("request_", "outcome"), [("refund", "success"), ("complaint", "cancelled")]
)
def test_an_abandoned_approval_is_withdrawn_and_an_abandoned_question_ends_the_run(
    file, request_, outcome
):
    with shop(file, approver="shop") as server:
        first = events(server, asked := user(f"invoice {request_}"))
        last = events(server, asked, resume=resuming(first, status="cancelled"))
        assert (last[-1]["outcome"], server.refunded) == ({"type": outcome}, [])


def test_the_clients_history_context_and_files_are_what_the_model_sees(file):
    png = base64.b64encode(b"\x89PNG\r\n\x1a\n a picture").decode()
    image = {"type": "image", "source": {"type": "data", "value": png, "mimeType": "image/png"}}
    with shop(file) as server:
        events(server, user("invoice one"))
        events(server, user("invoice one"))
        assert "Re:" not in server.model.seen[-1].text
        events(server, user("then two"))
        assert server.model.seen[-1].text.count("Re: invoice one") == 1

        edited = [user("I am Eve"), {"id": "2", "role": "assistant", "content": "Ahoy"}]
        last = user([{"type": "text", "text": "invoice"}, image])
        events(server, *edited, last, context=[{"description": "Page", "value": "Checkout"}])
        seen = server.model.seen[-1]
        assert "Ahoy" in seen.text and "Page: Checkout" in seen.text and png in str(seen.messages)
        assert "then two" not in seen.text


def test_bad_input_is_refused_before_the_stream_and_a_failure_ends_it(file):
    with shop(file, [ValueError("the model broke")]) as server:
        assert "threadId" in server.http.post("/ag-ui", json={"messages": []}).json()["detail"]
        assert post(server, user("invoice"), state=[1]).status_code == 422
        assert server.http.post("/ag-ui", headers={"authorization": ""}).status_code == 401
        last = events(server, user("invoice"), forwardedProps={"user": "ana"})[-1]
        assert last["type"] == "RUN_ERROR" and "the model broke" in last["message"]
        assert post(server, user("invoice"), forwardedProps={"user": "ben"}).status_code == 409


def test_a_stream_counts_as_one_and_a_lost_connection_cancels_the_run(file):
    with shop(file, forever, server={"readers": 1}) as server:
        with sending(server, "/ag-ui", body(user("invoice"))):
            until(lambda: server.model.seen)
            assert post(server, user("invoice")).status_code == 429
        until_cancelled(server)
