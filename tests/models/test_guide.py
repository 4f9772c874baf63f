"""What a guided model is shown, and how its replies are read, on the strict server."""

import pytest
from desk import refund

from retinue import Agent, Endpoint, Team
from retinue.testing import call


def guided(*more, **settings):
    billing = Agent("billing", "Invoices and refunds", tools=[refund], keywords=["invoice"])
    model = Endpoint("openai:test-model", guided=True)
    return Team([billing, Agent("tech", "Bugs and outages"), *more], model=model, **settings)


def names(request):
    return [tool["name"] for tool in request.tools]


def test_only_the_first_move_must_be_a_call_and_the_tools_stay_the_same(provider):
    provider.script = {"billing": [call("refund", order=42), "Refunded."]}
    assert guided().run("My invoice is wrong").answer == "Refunded."
    first, second = provider.requests
    assert (first.body["tool_choice"], second.body.get("tool_choice")) == ("required", None)
    assert names(first) == names(second) == ["refund", "tech", "supervisor", "ask_user", "reply"]


def test_a_model_is_not_guided_unless_it_is_asked_for(run, provider):
    run("Hello.")
    (request,) = provider.requests
    assert "tool_choice" not in request.body
    assert names(request) == ["refund", "handoff", "ask_user"]


def test_a_call_of_a_colleagues_name_is_a_handoff(provider):
    provider.script = {"supervisor": [call("tech")], "tech": ["Restart it."]}
    run = guided().run("It will not start")
    assert run.answer == "Restart it."
    assert "tool_choice" not in provider.requests[1].body  # it has no tools of its own


@pytest.mark.parametrize("tokens", [False, True], ids=["whole", "streamed"])
def test_the_answer_tool_gives_the_answer(provider, tokens):
    provider.script, heard = {"supervisor": [call("small_talk", text="Hello!")]}, []
    run = guided().run("Good morning", on_event=heard.append, tokens=tokens)
    assert (run.status, run.answer) == ("done", "Hello!")
    assert "".join(event.text for event in heard if event.type == "token") == "Hello!" * tokens


def test_an_answer_beside_a_call_is_dropped(provider):
    early = [call("refund", order=42), call("reply", text="It failed.")]
    provider.script = {"billing": [early, "Refunded."]}
    assert guided().run("My invoice is wrong").answer == "Refunded."
    assert "It failed" not in str(provider.requests[1].messages)


def test_a_colleague_may_have_a_tools_name(provider):
    provider.script = {"billing": [call("refund_4")], "refund": ["Mine."]}
    assert guided(Agent("refund", "Money back")).run("My invoice is wrong").answer == "Mine."


def test_a_team_too_large_to_list_keeps_handoff(provider):
    provider.script = {"billing": [call("reply", text="Done.")]}
    guided(*(Agent(f"clerk_{n}", f"Region {n}") for n in range(40))).run("My invoice is wrong")
    assert names(provider.requests[0]) == ["refund", "handoff", "ask_user", "reply"]


def test_a_specialists_handoff_beside_its_own_call_is_dropped(provider):
    provider.script = {"billing": [[call("tech"), call("refund", order=42)], "Refunded."]}
    assert guided().run("My invoice is wrong").answer == "Refunded."


def test_naming_one_colleague_twice_is_one_handoff(provider):
    provider.script = {"supervisor": [[call("tech"), call("tech")]], "tech": ["Restart it."]}
    assert guided().run("It will not start").answer == "Restart it."


def test_after_asking_the_users_own_question_it_must_choose_something_else(provider):
    echo = call("ask_user", question="Why does your app not start?")
    provider.script = {"supervisor": [echo, call("tech")], "tech": ["Restart it."]}
    assert guided().run("Hello. Why does my app not start?").answer == "Restart it."
    assert ["ask_user" in names(request) for request in provider.requests[:2]] == [True, False]


def pay(payee: str, amount: float, reason: str = "") -> str:
    """Send money."""
    return "Paid."


def payments():
    clerk = Agent("clerk", "Payments", tools=[pay], approve=["pay"], keywords=["pay"])
    return Team([clerk], model=Endpoint("openai:test-model", guided=True))


@pytest.mark.parametrize(
    ("said", "guess"),
    [
        ("Pay Ada", '{"amount": 1200.5}'),
        ("Pay Ada 21200.5", '{"amount": 1200.5}'),
        ("Pay $1,200.50.", '{"payee": "ADA"}'),
    ],
)
def test_a_value_that_nobody_gave_is_sent_back_once_before_an_approval(provider, said, guess):
    paying = call("pay", payee="ADA", amount=1200.5, reason="in its own words")
    provider.script = {"clerk": [paying, paying]}
    assert payments().run(said).questions[0].kind == "approval"
    assert f"nobody gave you {guess}" in provider.requests[1].body["messages"][-1]["content"]


def test_values_that_the_user_gave_go_straight_to_the_approval(provider):
    provider.script = {"clerk": [call("pay", payee="ADA", amount=1200.5)]}
    assert payments().run("Pay Ada $1,200.50.").questions[0].kind == "approval"


@pytest.mark.parametrize(
    ("said", "payee", "amount"),
    [
        ("Pay Al 101,102,103", "Al", 102),
        ("pay 给张三退款42", "张三", 42),
        ("Pay Al 12,50", "\nAl", 12.5),
    ],
)
def test_a_value_is_found_however_the_user_wrote_it(provider, said, payee, amount):
    provider.script = {"clerk": [call("pay", payee=payee, amount=amount)]}
    assert payments().run(said).questions[0].kind == "approval"
