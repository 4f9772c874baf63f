"""A team as a model, through the real `openai` client."""

import base64

import openai
import pytest
from chatting import Chat, approve_in_inbox, clerk, openai_client, sending, shop, until_cancelled
from desk import forever
from langchain_core.messages import AIMessage
from pydantic import BaseModel
from serving import Gate, Halting, served, until

from retinue import Agent, Refused, Team
from retinue.core.events import Token
from retinue.server.openai.live_text import LiveText
from retinue.testing import ask_user, call, delegate

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n a picture").decode()
LONG = "word " * 50 + "end"
ASKED = [{"role": "user", "content": "invoice"}]


@pytest.fixture
def server(file):
    with shop(file) as running:
        yield running


def threads(server):
    return len({run.thread for run in server.client.runs()})


@pytest.mark.parametrize("settings", [{"user": "ana"}, {"stream": True}], ids=["named", "streamed"])
def test_an_approval_waits_in_the_inbox_and_the_next_message_learns_its_outcome(store, settings):
    with shop(store) as server:
        chat = Chat(server.url, **settings)
        reply = chat.say("invoice refund")
        (run,) = server.client.runs()
        assert f"{server.url}/#/inbox" in reply and f"{server.url}/#/runs/{run.id}" in reply
        assert 'refund with {"amount": 500}' in reply and server.refunded == []
        approve_in_inbox(server)
        assert chat.say("Any news?") == "Result: 500 went back\n\nRe: Any news?"
        assert "500 went back" in server.model.seen[-1].text
        assert chat.say("Thanks") == "Re: Thanks"
        assert (server.refunded, threads(server)) == ([500], 1)

        regenerated = Chat(server.url, messages=chat.messages[:2], **settings)
        regenerated.say("Any news?")
        assert "500 went back" in server.model.seen[-1].text and server.refunded == [500]


def test_a_yes_approves_nothing_even_from_a_token_that_may_approve(file):
    with shop(file, approver="shop") as server:
        chat = Chat(server.url)
        chat.say("invoice refund")
        assert (chat.say("yes"), server.refunded) == ("Re: yes", [])
        (waiting,) = server.client.runs(status="needs_input")
        server.client.resume(waiting.id, "yes")
        assert chat.say("And now?").startswith("Result: 500 went back")


def test_files_that_a_waiting_run_cannot_take_are_refused_and_not_dropped(file):
    with shop(file, [call("refund", amount=5), ask_user("Which card?")]) as server:
        (chat := Chat(server.url, user="ana")).say("invoice")
        approve_in_inbox(server)
        picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
        with pytest.raises(openai.UnprocessableEntityError, match="without its files"):
            chat.say([{"type": "text", "text": "See this"}, picture])


def test_a_question_that_came_up_meanwhile_is_asked_before_it_is_answered(file):
    script = [call("refund", amount=5), ask_user("To which card?"), lambda seen: seen.text]
    with shop(file, script) as server:
        chat = Chat(server.url, user="ana")
        chat.say("invoice")
        approve_in_inbox(server)
        assert chat.say("Hurry up") == "To which card?"
        told = chat.say("The Visa")
        assert "Hurry up" in told and "The Visa" in told and len(server.client.runs()) == 1


@pytest.mark.parametrize("users", [("ana", "ben"), (None, None)])
def test_two_people_with_the_same_history_each_answer_their_own_question(server, users):
    first, second = (Chat(server.url, user=user) for user in users)
    for chat in (first, second):
        assert chat.say("invoice") == "Re: invoice"
    for chat in (first, second):
        assert chat.say("A complaint").startswith("Which order?")
    runs = [run.id for run in server.client.runs(status="needs_input")]
    assert "order 2" in second.say("order 2") and "order 1" in first.say("order 1")
    answers = [server.client.get(id).answer for id in runs]
    assert "order 1" in answers[0] and "order 2" in answers[1]
    assert first.completion.usage.prompt_tokens < server.client.get(runs[0]).usage.input_tokens


def test_a_history_that_anyone_could_send_never_leads_to_a_thread(file):
    def voucher() -> str:
        return "SECRET-CODE"

    billing = {"tools": [voucher], "approve": ()}
    with shop(file, [call("voucher"), "Done.", "Next."], billing=billing) as server:
        (first := Chat(server.url)).say("invoice")
        Chat(server.url, messages=first.messages).say("What did you find?")
        assert "SECRET-CODE" not in server.model.seen[-1].text and threads(server) == 2
        assert server.client.get(server.client.runs()[-1].id).route.by == "thread"


@pytest.mark.parametrize("who", [{"token": "other", "user": "ana"}, {"user": "ben"}, {}])
def test_a_copied_conversation_reaches_nothing_of_another_tokens_or_users(server, who):
    (chat := Chat(server.url, user="ana")).say("invoice refund")
    approve_in_inbox(server)
    Chat(server.url, messages=chat.messages, **who).say("invoice, any news?")
    assert "went back" not in server.model.seen[-1].text
    assert len(server.client.runs(user="ana")) == 1


def test_a_new_history_an_edited_one_and_regenerate_show_the_model_just_what_was_sent(server):
    system = {"role": "system", "content": "Speak like a pirate."}
    past = [{"role": "user", "content": "I am Ana"}, {"role": "assistant", "content": "Ahoy"}]
    chat = Chat(server.url, messages=[system, *past], user="ana")
    chat.say("invoice one")
    chat.say("then two")
    seen = server.model.seen[-1]
    assert all(text in seen.text for text in ("I am Ana", "Ahoy", "Re: invoice one"))
    assert "pirate" in seen.messages[0].text and threads(server) == 1

    Chat(server.url, messages=chat.messages[:-2], user="ana").say("then two")
    assert server.model.seen[-1].text == seen.text and len(server.model.seen) == 3
    edited = [system, {"role": "user", "content": "I am Eve"}, *chat.messages[2:]]
    Chat(server.url, messages=edited, user="ana").say("invoice three")
    assert "I am Eve" in server.model.seen[-1].text and "Ana" not in server.model.seen[-1].text


def test_the_history_passes_the_request_guards(file):
    def no_cards(text):
        if "4111" in text:
            raise Refused("No card numbers.")

    with shop(file, guards={"request": [no_cards]}) as server:
        chat = Chat(server.url)
        assert chat.say("My card is 4111") == "No card numbers."
        assert chat.completion.choices[0].finish_reason == "content_filter"
        chat.say("invoice")
        assert "4111" not in server.model.seen[-1].text + server.http.get("/runs").text


@pytest.mark.parametrize("user", ["ana", None])
def test_images_and_files_reach_the_model_also_on_later_turns(server, user):
    table = {"filename": "sales.csv", "file_data": "data:text/csv;base64,YSxiCjEsMgo="}
    chat = Chat(server.url, user=user)
    chat.say(
        [
            {"type": "text", "text": "invoice"},
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
            {"type": "file", "file": table},
        ]
    )
    chat.say("Look again")
    assert all(PNG in str(seen.messages) for seen in server.model.seen)
    assert server.client.read_file(server.client.runs()[-1].id, "sales.csv") == b"a,b\n1,2\n"


def test_a_conversation_has_room_for_several_photos(server):
    chat, photos = Chat(server.url, user="ana"), [bytes([n]) * 3_500_000 for n in range(2)]
    for photo in photos:
        url = f"data:image/jpeg;base64,{base64.b64encode(photo).decode()}"
        chat.say([{"type": "text", "text": "invoice"}, {"type": "image_url", "image_url": url}])
    assert server.client.read_file(server.client.runs()[-1].id, "image-2.jpg") == photos[1]


def test_a_stream_holds_the_answer_alone_and_then_the_usage(file):
    preamble = AIMessage(
        "Let me see.", tool_calls=[delegate(("a", "billing", "Look")) | {"id": "1"}]
    )
    script = [preamble, "A subtask's words.", "The answer\u2028" * 20]
    with shop(file, script, billing={"delegates_to": ["billing"]}) as server:
        chat = Chat(server.url, stream=True, stream_options={"include_usage": True})
        reply = chat.say("invoice")
        run = server.client.get(server.client.runs()[0].id)
        assert reply == run.answer and reply.startswith("The answer") and len(run.tasks) == 2
        *_, end, last = chat.chunks
        assert (end.choices[0].finish_reason, last.choices) == ("stop", [])
        assert last.usage.total_tokens == run.usage.input_tokens + run.usage.output_tokens > 0


def test_a_long_answer_is_streamed_before_its_run_ends_and_the_thread_goes_on(file):
    model = Halting(first="word " * 50, rest="and the end. ")
    with served(
        Team([Agent("billing", "Invoices", keywords="invoice")], model=model, store=file)
    ) as server:
        chat = Chat(server.url, user="ana")
        stream = chat.client.chat.completions.create(
            model="team", messages=ASKED, user="ana", stream=True
        )
        texts = (chunk.choices[0].delta.content or "" for chunk in stream)
        assert next(texts) == ""
        until(lambda: [run.status for run in server.client.runs()] == ["running"])
        model.begin.set()
        reply = next(texts)
        assert reply.startswith("word word") and server.client.runs()[0].status == "running"
        model.finish.set()
        reply += "".join(texts)
        assert reply == server.client.runs()[0].answer
        chat.messages += [*ASKED, {"role": "assistant", "content": reply}]
        chat.say("And then?")
        assert len({run.thread for run in server.client.runs()}) == 1


@pytest.mark.parametrize(
    ("drafts", "missed", "whole"),
    [
        (["Let me see.", "The answer"], 0, "Before\n\nThe answer"),
        ([LONG, "The answer"], 0, f"Before\n\n{LONG}\n\nThe answer"),
        ([LONG + " aside", f" {LONG} "], 0, f"Before\n\n{LONG} aside\n\n{LONG}"),
        ([LONG], 1, f"Before\n\n{LONG}"),
        ([f"[{LONG}", "[1]"], 0, "Before\n\n[1]"),
    ],
    ids=["remark", "long remark", "two long", "start missed", "typed"],
)
def test_what_is_streamed_ends_with_the_answer_once(drafts, missed, whole):
    live = LiveText("Before")
    tokens = [
        Token(task="root", text=draft[at : at + 7], offset=at)
        for draft in drafts
        for at in range(0, len(draft), 7)
    ]
    sent = "".join(map(live.hear, tokens[missed:]))
    assert sent + live.rest_of(live.whole(f"Before\n\n{drafts[-1].strip()}")) == whole


def test_response_format_types_the_answer(file):
    class Total(BaseModel):
        amount: int

    with shop(file, ['{"amount": 7}']) as server:
        parse = openai_client(server.url).chat.completions.parse
        given = parse(model="team", messages=ASKED, response_format=Total)
        assert given.choices[0].message.parsed == Total(amount=7)


def test_it_lists_the_team_and_names_the_parameters_that_it_ignores(server):
    client = openai_client(server.url)
    (model,) = client.models.list()
    assert client.models.retrieve(model.id) == model
    tools = [{"type": "function", "function": {"name": "now"}}]
    given = client.chat.completions.with_raw_response.create(
        model=model.id, messages=ASKED, temperature=1, n=1, stop=[], tools=tools, tool_choice="auto"
    )
    assert given.headers["x-retinue-ignored"] == "temperature, tools"
    assert given.parse().model == model.id


def test_every_error_has_openais_shape_and_names_its_cause(file):
    def part(**content):
        return {"messages": [{"role": "user", "content": [content]}]}

    def refused(status, words, token="shop", **parameters):
        create = openai_client(server.url, token).chat.completions.create
        with pytest.raises(openai.APIStatusError) as caught:
            create(**{"model": "team", "messages": ASKED, **parameters})
        assert caught.value.status_code == status and words in caught.value.body["message"]
        assert caught.value.body.keys() == {"message", "type", "param", "code"}

    with shop(file, server={"rate": "1/h"}) as server:
        refused(401, "token", token="wrong")
        refused(413, "4 MB", extra_body={"more": [[]] * 1_500_000})
        refused(413, "48 MB", **part(type="file", file={"file_data": "x" * 51_000_000}))
        refused(422, "4,000,000 characters", **part(type="text", text="x" * 5_000_000))
        refused(422, "parameter n ", n=2)
        refused(422, "parameter tool_choice", tool_choice="required")
        refused(422, "must be the user's", messages=[])
        refused(422, "2,000 messages", messages=ASKED * 2_001)
        refused(422, "no URL", **part(type="image_url", image_url={"url": f"{server.url}/a.png"}))
        refused(422, "damaged", **part(type="file", file={"file_data": "?"}))
        refused(422, "input_audio", **part(type="input_audio", input_audio={}))
        assert "error" in server.http.get("/v1/embeddings").json() and server.client.runs() == []
        Chat(server.url).say("invoice")
        refused(429, "rate", stream=True)


@pytest.mark.parametrize("stream", [False, True])
def test_a_run_that_fails_is_an_error_which_the_client_does_not_try_again(file, stream):
    with shop(file, [ValueError("the model broke")]) as server:
        chat = Chat(server.url, stream=stream)
        chat.client = openai_client(server.url, max_retries=2)
        with pytest.raises(openai.APIError, match="The run failed"):
            chat.say("invoice")
        assert len(server.client.runs()) == 1


def test_a_stream_counts_as_one_and_closing_it_cancels_the_run(file):
    with shop(file, forever, server={"readers": 1}) as server:
        create = openai_client(server.url).chat.completions.create
        with create(model="team", messages=ASKED, stream=True):
            until(lambda: server.model.seen)
            with pytest.raises(openai.RateLimitError, match="streams"):
                create(model="team", messages=ASKED, stream=True)
        until_cancelled(server)


def test_a_client_that_gives_up_cancels_the_run_and_its_retry_repeats_no_tool(file):
    gate, calls = Gate(), []

    def charge() -> str:
        calls.append(1)
        return "charged"

    billing = {"tools": [charge], "approve": ()}
    with shop(file, [call("charge"), gate, "Charged."], billing=billing) as server:
        body = {"model": "team", "messages": ASKED}
        with sending(server, "/v1/chat/completions", body):
            until(lambda: gate.reached)
        until_cancelled(server)
        create = openai_client(server.url).chat.completions.create
        again = create(**body, extra_headers={"x-stainless-retry-count": "1"})
        assert (again.choices[0].message.content, calls) == ("Charged.", [1])
        assert len(server.client.runs()) == 1


@pytest.mark.parametrize(
    ("user", "header", "runs"),
    [
        ("ana", "x-stainless-retry-count", 1),
        (None, "x-stainless-retry-count", 2),
        (None, "idempotency-key", 1),
    ],
)
def test_a_repeat_gets_the_same_run_only_if_it_is_surely_the_same_senders(file, user, header, runs):
    with shop(file, clerk) as server:
        first = {header: "1"} if header == "idempotency-key" else {}
        for headers in (first, {header: "1"}):
            assert (
                Chat(server.url, user=user, extra_headers=headers).say("invoice") == "Re: invoice"
            )
        assert len(server.client.runs()) == runs
        Chat(server.url, "other", user=user, extra_headers={header: "1"}).say("invoice")
        assert len(server.other.client.runs()) == 1
