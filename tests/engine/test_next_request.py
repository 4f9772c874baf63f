"""A thread's next request answers what its last run has asked, and requests are taken in order."""

import asyncio
import time

import pytest
from desk import after, desk, refund, seen_by
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from serving import TOKENS, served
from ways import in_every_way

from retinue import Agent, ConfigError, InputError, Plan, Refused, Team
from retinue.testing import ScriptedModel, call, delegate, handoff

REFUND, ASK = call("refund", order=7), call("ask_user", question="Which order?")
APPROVED = {"approve": "refund"}
THREAD = {"configurable": {"thread_id": "t"}}


def echo(seen):
    return seen.last


def say(team, *requests, **options):
    return [team.run(request, thread="t", **options) for request in requests]


def wait_for_payment() -> str:
    """Wait for the payment."""
    return interrupt("payment")


@in_every_way()
def test_plain_words_answer_a_question_and_then_an_approval(way):
    team, model = desk({"billing": [ASK, REFUND, echo]}, billing=APPROVED)
    asked, approving, done = say(way(team), "invoice", "Order 7", "Yes please")
    assert asked.id == approving.id == done.id and approving.questions[0].kind == "approval"
    assert (done.answer, model.seen[1].last) == ("order 7 refunded", "Order 7")


@pytest.mark.parametrize(
    ("words", "outcome"),
    [
        (w, "refunded")
        for w in ("ja", "Sí, por favor.", "OK!", "はい", "好的，谢谢", "Да", "हाँ", "👍🏽")
    ]
    + [(w, "refunded") for w in ("Tak, proszę", "ja tak", "Yes, please confirm", "ναι.")]
    + [(w, "refused") for w in ("No thanks", "nein", "不要", "Нет, спасибо", "nej, tak", "لا")]
    + [
        (w, "neither")
        for w in (
            *("yes, but only under 50", "yes?", "yes...", "yeah no", "no problem", "not ok"),
            *("yes 50", "thanks", "好不好", "不好", "yes 👎", "don't do it", "okra", "да нет"),
            *("Please confirm", "请确认", "tak", "ja ja", "ναι;", "yes . . .", "好。。。", "ok,,,"),
        )
    ],
)
def test_only_a_clear_yes_approves(words, outcome):
    team, _ = desk({"billing": [REFUND, echo]}, billing=APPROVED)
    assert outcome in say(team, "invoice", words)[1].answer.split(":")[0]


@in_every_way()
def test_unclear_words_withdraw_the_approval_and_the_same_call_can_be_asked_again(way):
    team, model = desk({"billing": [REFUND, REFUND, echo]}, billing=APPROVED)
    _, again, done = say(way(team), "invoice", "yes, but only under 50", "sí")
    assert "only under 50" in model.seen[1].last and again.questions[0].tool == "refund"
    assert done.answer == "order 7 refunded"


def test_words_that_change_the_subject_reach_the_next_agent():
    team, model = desk({"billing": [REFUND, handoff("tech")], "tech": ["T"]}, billing=APPROVED)
    say(team, "invoice", "Forget it, the app is down")
    assert "the app is down" in seen_by(model, "tech")[0].text


@in_every_way()
def test_a_tools_interrupt_stays_open_and_the_request_starts_a_run(way):
    script = {"billing": [call("wait_for_payment"), "Not yet."]}
    team, model = desk(script, billing={"tools": [wait_for_payment]})
    waiting, news = say(way(team), "invoice", "any news on my invoice?")
    assert waiting.questions[0].explicit and news.answer == "Not yet."
    assert model.seen[-1].messages[-1].type == "human"


def test_a_graphs_question_is_answered_but_not_its_tools_interrupt():
    def ask(_):
        return {"messages": [("ai", f"To {interrupt('Which city?')}")]}

    asking = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
    team = Team([Agent("trips", "Trips", graph=asking, keywords="trip")], model=ScriptedModel([]))
    assert say(team, "trip", "Rome")[1].answer == "To Rome"
    paying = create_agent(ScriptedModel([call("wait_for_payment"), "Soon."]), [wait_for_payment])
    team = Team([Agent("pay", "Pays", graph=paying, keywords="pay")], model=ScriptedModel([]))
    first, second = say(team, "pay", "pay when?")
    assert second.answer == "Soon." and team.get(first.id).status == "needs_input"


@pytest.mark.parametrize("replies", [("yes", "q2", "no"), ("q2: yes\nq1: no",), ("yes", "2", "no")])
@in_every_way()
def test_with_several_open_it_asks_which(way, replies):
    script = {"billing": [[REFUND, call("refund", order=8)], lambda seen: seen.text]}
    team, _ = desk(script, billing=APPROVED)
    first, *runs = say(way(team), "invoice", *replies)
    approved = next(q.arguments["order"] for q in first.questions if q.id == "q2")
    assert [len(run.questions) for run in runs] == [2, 1, 0][-len(runs) :]
    assert f"order {approved} refunded" in runs[-1].answer
    assert runs[-1].answer.count(" refunded") == 1


def test_the_question_of_which_is_the_runs_reason_and_a_hosts_last_message():
    both = [REFUND, call("refund", order=8)]
    team, _ = desk({"billing": [both, both]}, billing=APPROVED)
    run = say(team, "invoice", "yes")[1]
    assert "Which one" in run.reason and 'q2: Approve refund with {"order": 8}?' in run.reason
    graph = team.compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": "invoice"}, THREAD)
    assert graph.invoke({"messages": "yes"}, THREAD)["messages"][-1].text == run.reason


def test_under_a_host_words_and_commands_mix_and_later_turns_see_one_exchange():
    team, model = desk({"billing": [ASK, REFUND, "Done.", "Sure."]}, billing=APPROVED)
    graph = team.compile(checkpointer=InMemorySaver())
    for given in {"messages": "invoice"}, {"messages": "Order 7"}, Command(resume="oui"):
        state = graph.invoke(given, THREAD)
    assert "forked_from" not in state["messages"][-1].response_metadata
    graph.invoke({"messages": "Really?"}, THREAD)
    said = [m.text for m in model.seen[-1].messages if m.type == "human"]
    assert said == ["invoice\n(Then answered: Order 7)", "Really?"]


def test_a_customer_neither_answers_nor_cancels_what_waits_for_a_manager(file):
    team, _ = desk({"billing": [REFUND, "Not yet.", echo]}, billing=APPROVED, store=file)
    with served(team, tokens=TOKENS, approvers={"bob": ["ada"]}) as server:
        shop, manager = server.acting_as("ada").client, server.acting_as("bob").client
        waiting, news = say(shop, "invoice", "yes")
        assert news.answer == "Not yet." and news.id != waiting.id
        assert manager.resume(waiting.id, "yes").status == "done"


def test_an_application_can_keep_approvals_from_its_user_and_a_plan_answers_nothing():
    team, _ = desk({"billing": [REFUND, "Not yet.", REFUND], "tech": ["T"]}, billing=APPROVED)
    waiting, news = say(team, "invoice", "yes", may_approve=False)
    assert news.answer == "Not yet." and team.get(waiting.id).questions
    (waiting,) = say(team, "again")
    assert say(team, "yes", plan=Plan.sequence(("tech", "Look")))[0].id != waiting.id


def test_a_schedule_never_answers(file):
    team, _ = desk({"billing": [REFUND, *["Hello."] * 9]}, billing=APPROVED, store=file)
    with served(team) as server:
        (waiting,) = say(server.client, "invoice")
        server.client.schedule("nod", "yes", cron="* * * * * *", thread="t")
        while len(server.client.runs(thread="t")) < 2:
            assert server.client.get(waiting.id).status == "needs_input"


def test_the_same_reply_again_never_answers_a_later_question(store):
    turns = [REFUND, call("refund", order=8)]
    team, _ = desk({"billing": turns * 2}, billing=APPROVED, store=store)
    say(team, "invoice")
    assert [run.questions[0].id for run in say(team, "yes", "yes", id="once")] == ["q2", "q2"]
    with served(team) as server:
        first = server.client.run("invoice", thread="u")
        runs = [server.client.run("yes", thread="u", key="once") for _ in range(2)]
    assert [(run.id, run.questions[0].id) for run in runs] == [(first.id, "q2")] * 2


@pytest.mark.parametrize("on_a_server", [False, True])
def test_an_answer_brings_its_files_and_context(on_a_server, file, tmp_path):
    (receipt := tmp_path / "receipt.txt").write_text("Paid 7")
    script = {"billing": [ASK, call("read_file", path="receipt.txt"), echo]}
    team, model = desk(script, billing={"tools": "read_file"}, context={"tier": {}}, store=file)
    with served(team) as server:
        front = server.client if on_a_server else team
        say(front, "invoice", context={"tier": "free"})
        (run,) = say(front, "Here", files=[receipt], context={"tier": "gold"})
    assert "receipt.txt" in model.seen[1].last and "Paid 7" in run.answer
    assert run.context == {"tier": "gold"}


def test_a_reply_meets_the_guards_once_and_a_refused_one_leaves_the_question_open():
    def guard(text):
        if "secret" in text:
            raise Refused("No.")
        return text + "!"

    team, _ = desk({"billing": [ASK, echo, ASK]}, guards={"request": guard})
    assert say(team, "invoice", "Order 7")[1].answer == "Order 7!"
    waiting, refused = say(team, "invoice", "a secret")
    assert refused.answer == "No." and team.get(waiting.id).questions


@pytest.mark.parametrize("teams", [1, 2])
async def test_requests_at_once_are_taken_in_order_and_answer_no_question_that_is_newer(
    teams, file
):
    go = asyncio.Event()
    script = {"billing": [after(go, REFUND), lambda seen: seen.text]}
    first, model = desk(script, billing=APPROVED, store=file)
    second = first if teams == 1 else Team(first.agents, model=model, store=file)
    asking = asyncio.create_task(first.arun("invoice one", thread="t"))
    while not model.seen:  # noqa: ASYNC110
        await asyncio.sleep(0.005)
    early = asyncio.create_task(second.arun("yes", thread="t"))
    await asyncio.sleep(0.1)
    assert len(model.seen) == 1
    go.set()
    assert "invoice one" in (await early).answer
    assert (await first.aget((await asking).id)).status == "needs_input"


async def test_many_requests_keep_their_order():
    team, _ = desk({"billing": echo}, delay=0.001)
    requests = [f"invoice {n}" for n in range(20)]
    await asyncio.gather(*(team.arun(request, thread="t") for request in requests))
    assert [run.request for run in team.runs(thread="t")] == requests


def test_a_tool_can_make_a_request_on_its_own_thread():
    def again() -> str:
        """Ask again."""
        return team.run("invoice inside", thread="t").answer

    team, _ = desk({"billing": [call("again"), "Inner.", echo]}, billing={"tools": [again]})
    assert team.run("invoice", thread="t").answer == "Inner."


def test_a_test_case_answers_with_its_next_turn():
    team, _ = desk({"billing": [REFUND, "Done."]}, billing=APPROVED)
    turns = [{"request": "invoice", "status": "needs_input"}, {"request": "Yes please"}]
    assert team.test([{"turns": turns, "calls": [{"tool": "refund"}]}])


@in_every_way()
def test_wording_replaces_the_approval_and_adds_words(way):
    wording = {"approval": "¿Apruebas {arguments}? {", "yes": ["dale nomás"], "no": "ok, nunca"}
    script = {"billing": [REFUND, echo, REFUND, echo]}
    front = way(desk(script, billing=APPROVED, wording=wording)[0])
    assert front.run("invoice", thread="t").questions[0].text == '¿Apruebas {"order": 7}? {'
    if not isinstance(front, Team) or front.agents[0].name != "desk":  # the outer team's are read
        assert front.run("¡Dale nomás!", thread="t").answer == "order 7 refunded"
        assert "refused" in say(front, "invoice", "ok")[1].answer


def test_wording_reaches_the_texts_of_a_run_that_goes_wrong():
    def guard(text):
        if text == "bad":
            raise Refused

    names = "clarify", "incomplete", "work_so_far", "failed", "refused", "withheld", "poll_tie"
    wording = {name: f"<{name}>" for name in names}
    script = {
        "supervisor": lambda _: handoff("nobody"),
        "billing": [REFUND, "Yes", "Fine", RuntimeError("down")],
        "tech": ["No", RuntimeError("down")],
    }
    team, _ = desk(script, wording=wording, guards={"request": guard})
    assert team.run("hm").questions[0].text == "<clarify>"
    assert (team.run("bad").answer, team.run("bad").request) == ("<refused>", "<withheld>")
    assert team.run("invoice", limits={"model_calls": 1}).answer.startswith("<work_so_far>")
    poll = team.run("Go", plan=Plan.poll("Sign?", ["billing", "tech"]))
    assert poll.questions[0].text.startswith("<poll_tie>")
    partial = team.run("Go", plan=Plan.parallel(("billing", "A"), ("tech", "B")))
    assert partial.answer.endswith("\n\n<incomplete>")
    assert team.graph.invoke({"messages": "invoice"})["messages"][-1].text == "<failed>"


def test_a_wrong_name_or_placeholder_in_wording_is_refused_with_the_valid_ones(tmp_path):
    with pytest.raises(ConfigError, match=r"'aproval'.*Did you mean approval.*work_so_far"):
        desk([], wording={"aproval": "?"})
    with pytest.raises(ConfigError, match=r"no placeholder \{args\}.*tool, arguments"):
        desk([], wording={"approval": "{args}?"})
    path = tmp_path / "team.yaml"
    path.write_text("agents: [{name: a, description: A}]\nwording:\n  yes: [on]\n  no: off\n")
    assert Team.from_file(path, model=ScriptedModel([]))._runner.roster.settings.wording.no == (
        "off",
    )


def test_resume_takes_the_same_words_but_refuses_unclear_ones():
    team, _ = desk({"billing": [REFUND, echo]}, billing=APPROVED)
    run = team.run("invoice")
    with pytest.raises(InputError, match="takes yes, no"):
        team.resume(run.id, "yes, but only half")
    assert team.resume(run.id, "Ja, bitte").answer == "order 7 refunded"


def two_refunds(seen):
    """Whichever branch of a thread it is on, it refunds order 7 and then order 8."""
    if seen.messages[-1].type == "human":
        return REFUND if seen.last == "invoice" else f"New: {seen.last}"
    return call("refund", order=8) if "7 refunded" in seen.last else seen.last


def asking_host():
    team, _ = desk({"billing": two_refunds, "supervisor": two_refunds}, billing=APPROVED)
    graph = team.compile(checkpointer=InMemorySaver())
    return graph, graph.invoke({"messages": "invoice"}, THREAD)


def test_under_a_host_a_yes_that_may_be_meant_otherwise_approves_nothing():
    graph, _ = asking_host()
    customer = {"configurable": {"thread_id": "t", "may_approve": False}}
    assert graph.invoke({"messages": "yes"}, customer)["messages"][-1].text == "New: yes"
    graph, state = asking_host()
    edited = {"role": "user", "content": "Do nothing", "id": state["messages"][0].id}
    assert graph.invoke({"messages": [edited, "yes"]}, THREAD)["messages"][-1].text == "New: yes"
    graph, _ = asking_host()
    state = graph.invoke({"messages": [("ai", "Shall I close this chat?"), "yes"]}, THREAD)
    assert state["messages"][-1].text == "New: yes"


@pytest.mark.parametrize("yes", [lambda: {"messages": "yes"}, lambda: Command(resume="yes")])
@pytest.mark.parametrize("in_a_fork", [False, True])
def test_a_queued_yes_answers_no_approval_that_was_asked_after_it(yes, in_a_fork):
    def received(config):
        stamp = {"__request_start_time_ms__": time.time() * 1000 - 1}
        return {"configurable": config["configurable"] | stamp}

    def waiting():
        return [question["arguments"] for question in graph.get_state(THREAD).values["questions"]]

    graph, _ = asking_host()
    then = graph.get_state(THREAD).config if in_a_fork else THREAD
    if in_a_fork:
        graph.invoke({"messages": "no"}, THREAD)
    first, queued = received(then), received(THREAD)
    graph.invoke(yes(), first)
    assert waiting() == [{"order": 8}]
    state = graph.invoke(yes(), queued)
    assert (
        waiting() == [{"order": 8}] == [each.value["arguments"] for each in state["__interrupt__"]]
    )
    graph.invoke(yes(), received(THREAD))
    assert waiting() == []


def test_a_hosts_application_may_repeat_the_question_as_a_message():
    graph, state = asking_host()
    shown = ("ai", state["__interrupt__"][0].value["text"] + " (yes or no)")
    state = graph.invoke({"messages": [shown, "yes"]}, THREAD)
    assert state["__interrupt__"][0].value["arguments"] == {"order": 8}


@pytest.mark.parametrize("replays_first", [False, True])
@pytest.mark.parametrize("yeses", [1, 2])
def test_after_time_travel_words_answer_the_question_that_the_state_shows(yeses, replays_first):
    graph, _ = asking_host()
    then = graph.get_state(THREAD)
    for _ in range(yeses):
        graph.invoke({"messages": "yes"}, THREAD)
    if replays_first:
        graph.invoke(None, then.config)
    answer = graph.invoke({"messages": "no"}, THREAD if replays_first else then.config)["messages"][
        -1
    ]
    assert (
        "refused" in answer.text and answer.response_metadata["forked_from"] == then.values["run"]
    )


def test_a_host_forks_no_run_that_was_answered_from_elsewhere(file):
    team, _ = desk({"billing": [REFUND, "Done."], "supervisor": echo}, billing=APPROVED, store=file)
    graph = team.compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": "invoice"}, THREAD)
    assert team.resume(team.runs()[0].id, "yes").answer == "Done."
    assert graph.invoke({"messages": "Thanks"}, THREAD)["messages"][-1].text == "Thanks"


def test_answers_by_id_reach_only_the_questions_that_they_name():
    three = [call("refund", order=n) for n in (7, 8, 9)]
    team, _ = desk({"billing": [three, lambda seen: seen.text]}, billing=APPROVED)
    replies = "Q1: no", "q2: only half\nq2: yes\nq1: yes", "q1: yes", "q3: no\nq1: yes"
    _, *runs = say(team, "invoice", *replies)
    assert [len(run.questions) for run in runs] == [2, 1, 1, 0]
    answers = [e for e in team.events(runs[0].id) if e.type == "question_answered"]
    assert [each.decision for each in answers] == ["no", "withdraw", "no"]


def test_a_yes_for_the_managers_approval_does_not_answer_the_customers_question():
    team, _ = desk({"billing": [[REFUND, ASK], "Not yet."]}, billing=APPROVED)
    (waiting,) = say(team, "invoice")
    approval = next(q.id for q in waiting.questions if q.kind == "approval")
    say(team, f"{approval}: yes", may_approve=False)
    assert len(team.get(waiting.id).questions) == 2


def test_a_repeated_request_that_was_asked_which_never_approves_a_later_run(file):
    script = {"billing": [[REFUND, call("refund", order=8)], "Fine.", REFUND, "Done."]}
    team, _ = desk(script, billing=APPROVED, store=file)
    with served(team) as server:
        (first,) = say(server.client, "invoice")
        say(server.client, "yes", key="once")
        _, later = say(server.client, "q1: no\nq2: no", "invoice")
        assert say(server.client, "yes", key="once")[0].id == first.id
        assert server.client.get(later.id).questions


BOTH = delegate(("a", "billing", "A"), ("b", "billing", "B"))


def approvals(run):
    return {question.id: "yes" for question in run.questions if question.kind == "approval"}


async def test_an_answer_waits_for_a_resume_that_is_at_work(file):
    go = asyncio.Event()
    script = {"supervisor": [BOTH, echo], "a": [REFUND, after(go, "A")], "b": [ASK, echo]}
    team, model = desk(script, billing=APPROVED, store=file)
    run = await team.arun("Go", thread="t")
    resuming = asyncio.create_task(team.aresume(run.id, approvals(run)))
    while len(seen_by(model, "a")) < 2:  # noqa: ASYNC110
        await asyncio.sleep(0.005)
    answering = asyncio.create_task(team.arun("Order 9", thread="t"))
    await asyncio.wait([answering], timeout=0.1)
    go.set()
    assert (await resuming).status == "needs_input" and "Order 9" in (await answering).answer


def test_a_request_from_a_resumed_runs_tool_answers_none_of_that_runs_questions():
    def again() -> str:
        """Ask again."""
        return team.run("invoice inside", thread="t").answer

    script = {"supervisor": [BOTH], "a": [REFUND, call("again"), "A"], "b": [ASK]}
    billing = {"tools": [refund, again], **APPROVED}
    team, model = desk(script | {"billing": ["Inner."]}, billing=billing)
    (run,) = say(team, "Go")
    assert team.resume(run.id, approvals(run)).questions[0].text == "Which order?"
    assert seen_by(model, "a")[-1].last == "Inner."
