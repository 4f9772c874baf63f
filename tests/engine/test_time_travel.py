"""Edits, forks and retries of a run under a checkpointer."""

import sqlite3
from contextlib import closing

import pytest
from desk import desk, seen_by
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command

from retinue import Agent, InputError, Team
from retinue.testing import ScriptedModel, ask_user, call, delegate

THREAD = {"configurable": {"thread_id": "t"}}
INVOICE = {"messages": [("user", "invoice")]}
REFUND = call("refund", order=1)
FAN_OUT = delegate(("a", "billing", "A"), ("b", "tech", "B"))


@pytest.fixture(params=["memory", "sqlite", "own store"])
def hosted(request, tmp_path):
    """Gives a function from a script to a graph, its model and the orders that were refunded."""
    with closing(sqlite3.connect(tmp_path / "threads.db", check_same_thread=False)) as database:
        saver = SqliteSaver(database) if request.param == "sqlite" else InMemorySaver()
        store = tmp_path / "runs.db" if request.param == "own store" else None

        def build(script, billing=(), **settings):
            paid = []

            def refund(order: int, amount: int = 5) -> str:
                """Refund an order."""
                paid.append(order)
                return f"refund {len(paid)}"

            billing = {"tools": [refund], **dict(billing)}
            team, model = desk(script, billing=billing, store=store, **settings)
            return team.compile(checkpointer=saver), model, paid

        yield build


def before(graph, *nodes, which=-1):
    """The config of the first checkpoint from which these nodes ran."""
    return [each for each in graph.get_state_history(THREAD) if each.next == nodes][which].config


def answer(output):
    return output["messages"][-1].text


def echo(seen):
    return seen.last


@pytest.mark.parametrize("node", ["__start__", "supervisor", "billing"])
def test_regenerate_gives_a_new_answer_and_pays_nothing_twice(hosted, node):
    graph, model, paid = hosted({"billing": [REFUND, "First.", REFUND, "Second."]})
    original = graph.invoke(INVOICE, THREAD)["messages"][-1].response_metadata["run"]
    output = graph.invoke(None, before(graph, node))
    assert [message.text for message in output["messages"]] == ["invoice", "Second."]
    assert (paid, model.seen[-1].last) == ([1], "refund 1")
    assert output["messages"][-1].response_metadata["forked_from"] == original


def test_a_fork_is_a_new_run_and_leaves_the_original_as_it_was(tmp_path):
    team, _ = desk({"billing": ["First.", "Second."]}, store=tmp_path)
    graph = team.compile(checkpointer=InMemorySaver())
    graph.invoke(INVOICE, THREAD)
    (original,) = team.runs()
    journal = team.events(original.id)
    graph.invoke(None, before(graph, "billing"))
    fork = team.get(graph.get_state(THREAD).values["run"])
    assert (fork.answer, fork.forked_from, fork.status) == ("Second.", original.id, "done")
    assert team.events(original.id) == journal and "Second." in str(team.trace(fork.id))


def test_a_fork_makes_only_new_calls_and_the_next_fork_repeats_none_of_either(hosted):
    other = call("refund", order=2)
    same = call("refund", order="1", amount=5)
    script = [REFUND, "A", other, "B", [other, same, call("refund", order=3)], REFUND, "C"]
    graph, _, paid = hosted({"billing": script})
    graph.invoke(INVOICE, THREAD)
    start = before(graph, "billing")
    assert [answer(graph.invoke(None, start)) for _ in range(2)] == ["B", "C"]
    assert paid == [1, 2, 3, 1]  # no run before had refunded that order a second time


def test_the_next_turn_is_no_fork(hosted):
    graph, _, paid = hosted({"billing": [REFUND, "A", REFUND, "B", REFUND, "C"]})
    graph.invoke(INVOICE, THREAD)
    graph.invoke(None, before(graph, "billing"))
    assert "forked_from" not in graph.invoke(INVOICE, THREAD)["messages"][-1].response_metadata
    assert paid == [1, 1]


def test_a_fork_asks_only_about_a_call_that_will_be_made(hosted):
    script = {"billing": [REFUND, "A", REFUND, call("refund", order=2)]}
    graph, _, paid = hosted(script, {"approve": "refund"})
    graph.invoke(INVOICE, THREAD)
    graph.invoke(Command(resume="yes"), THREAD)
    (asked,) = graph.invoke(None, before(graph, "billing"))["__interrupt__"]
    assert (asked.value["arguments"]["order"], paid) == (2, [1])


def test_a_fork_at_a_question_can_be_answered_another_way(hosted):
    graph, _, _ = hosted({"billing": [ask_user("Which?"), echo, echo]})
    graph.invoke(INVOICE, THREAD)
    paused = graph.get_state(THREAD).config
    assert answer(graph.invoke(Command(resume="This"), THREAD)) == "This"
    assert graph.invoke(None, paused)["__interrupt__"][0].value["text"] == "Which?"
    assert answer(graph.invoke(Command(resume="That"), THREAD)) == "That"


def test_an_answer_never_reaches_an_approval_that_nobody_has_seen(hosted):
    script = {"billing": [REFUND, call("refund", order=2)]}
    graph, _, paid = hosted(script, {"approve": "refund"})
    graph.invoke(INVOICE, THREAD)
    request = graph.get_state(THREAD).values["messages"][0]
    graph.update_state(THREAD, {"messages": [HumanMessage("invoice 2", id=request.id)]})
    (asked,) = graph.invoke(Command(resume="yes"), THREAD)["__interrupt__"]
    graph.invoke(None, THREAD)
    assert (asked.value["arguments"]["order"], paid) == (2, [])


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_retry_inside_a_fan_out_repeats_nothing(hosted, durability):
    def crash(_):
        raise AssertionError("crash")

    script = {
        "supervisor": [FAN_OUT, "Done."],
        "a": [REFUND, "A"],
        "b": [ask_user("?"), crash, "B"],
    }
    graph, model, paid = hosted(script)
    graph.invoke({"messages": "Go"}, THREAD, durability=durability)
    run = graph.get_state(THREAD).values["run"]
    with pytest.raises(AssertionError, match="crash"):
        graph.invoke(Command(resume="!"), THREAD, durability=durability)
    assert answer(graph.invoke(None, THREAD, durability=durability)) == "Done."
    assert (paid, len(model.seen), graph.get_state(THREAD).values["run"]) == ([1], 7, run)


def test_a_fork_before_a_fan_out_is_one_run_that_redoes_its_subtasks(hosted):
    script = {"supervisor": [FAN_OUT, "1", "2"], "a": [REFUND, "A", REFUND, "C"], "b": ["B", "D"]}
    graph, model, paid = hosted(script)
    graph.invoke({"messages": "Go"}, THREAD)
    assert answer(graph.invoke(None, before(graph, "subtask", "subtask"))) == "2"
    assert [task["result"] for task in graph.get_state(THREAD).values["tasks"]] == ["2", "C", "D"]
    assert (paid, len(seen_by(model, "supervisor"))) == ([1], 3)


def test_a_fork_after_a_fan_out_keeps_its_results(hosted):
    graph, _, _ = hosted({"supervisor": [FAN_OUT, "1", echo], "a": ["Ay"], "b": ["Bee"]})
    graph.invoke({"messages": "Go"}, THREAD)
    again = answer(graph.invoke(None, before(graph, "join")))
    assert "Ay" in again and "Bee" in again


@pytest.mark.parametrize("in_a_fan_out", [False, True])
def test_a_fork_inside_an_agents_subgraph_keeps_its_turns_so_far(hosted, in_a_fan_out):
    script = {"billing": [REFUND, "First.", "Second."], "tech": lambda _: "B"}
    graph, model, paid = hosted(script | {"supervisor": [FAN_OUT, echo, echo]})
    graph.invoke({"messages": "Go"} if in_a_fan_out else INVOICE, THREAD)
    step = before(graph, "subtask", "subtask") if in_a_fan_out else before(graph, "billing")
    inner = graph.get_state(step).tasks[0].state
    after_the_call = next(
        each for each in graph.get_state_history(inner) if each.next == ("model",)
    )
    assert [message.type for message in after_the_call.values["messages"]] == ["ai", "tool"]
    with pytest.raises(InputError, match="cannot be edited"):
        graph.update_state(after_the_call.config, {"messages": [("user", "Hush")]})
    assert "Second." in answer(graph.invoke(None, after_the_call.config))
    assert (paid, len(seen_by(model, "billing"))) == ([1], 3)


@pytest.mark.parametrize("finished", [False, True])
def test_an_edit_of_the_agent_sends_the_request_there(hosted, finished):
    graph, _, _ = hosted({"billing": ["Billing."], "tech": ["Tech."]})
    graph.invoke(INVOICE, THREAD, interrupt_before=[] if finished else ["billing"])
    edited = graph.update_state(before(graph, "billing"), {"agent": "tech"})
    assert graph.get_state(edited).next == ("tech",)
    last = graph.invoke(None, edited)["messages"][-1]
    assert (last.text, last.name) == ("Tech.", "tech")
    assert ("forked_from" in last.response_metadata) == finished


def test_an_edit_of_the_agent_leaves_an_open_approval_behind(hosted):
    graph, _, paid = hosted({"billing": [REFUND], "tech": ["Tech."]}, {"approve": "refund"})
    graph.invoke(INVOICE, THREAD)
    graph.update_state(THREAD, {"agent": "tech"})
    assert (answer(graph.invoke(None, THREAD)), paid) == ("Tech.", [])
    assert graph.get_state(THREAD).values["questions"] == []


@pytest.mark.parametrize("node", ["supervisor", "billing"])
def test_an_edit_of_the_request_is_what_the_agent_reads(hosted, node):
    graph, _, _ = hosted({"billing": [echo, echo]})
    request = graph.invoke(INVOICE, THREAD)["messages"][0]
    changed = {"messages": [HumanMessage("invoice 7", id=request.id)]}
    assert (
        answer(graph.invoke(None, graph.update_state(before(graph, node), changed))) == "invoice 7"
    )


def test_an_edit_of_the_request_at_a_fan_out_starts_again(hosted):
    graph, _, _ = hosted({"supervisor": [FAN_OUT, echo]})
    (request,) = graph.invoke({"messages": "Go"}, THREAD, interrupt_before=["subtask"])["messages"]
    graph.update_state(THREAD, {"messages": [HumanMessage("Stop", id=request.id)]})
    assert answer(graph.invoke(None, THREAD)) == "Stop"


@pytest.mark.parametrize(
    "edit", [{"city": "Oslo"}, {"context": {"city": "Oslo"}}], ids=["top level", "context"]
)
def test_an_edit_of_a_shared_key_reaches_the_subtasks_that_have_not_begun(hosted, edit):
    script = {"supervisor": [FAN_OUT, "Done."], "a": ["A"], "b": ["B"]}
    graph, model, _ = hosted(script, context={"city": {}})
    graph.invoke({"messages": "Go"}, THREAD, interrupt_before=["subtask"])
    graph.update_state(THREAD, edit)
    assert answer(graph.invoke(None, THREAD)) == "Done."
    assert all("Oslo" in seen_by(model, task)[0].text for task in "ab")
    state = graph.get_state(THREAD).values
    assert (state["city"], state["context"]) == ("Oslo", {"city": "Oslo"})


def test_an_edit_while_an_approval_waits_keeps_that_approval(hosted):
    script = {"billing": [REFUND, call("read_context", key="city"), echo]}
    graph, _, paid = hosted(script, {"approve": "refund"}, context={"city": {}})
    graph.invoke(INVOICE, THREAD)
    graph.update_state(THREAD, {"city": "Oslo"})
    last = graph.invoke(Command(resume="yes"), THREAD)["messages"][-1]
    assert (last.text, paid, "forked_from" in last.response_metadata) == ('"Oslo"', [1], False)


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        ({"agent": "nobody"}, "'nobody', who is not in the team"),
        ({"agent": ["tech"]}, "not in the team"),
        ({"context": {"town": 1}}, "no context key 'town'"),
        ({"context": 5}, "must be a dict"),
        ({"route": {"agent": "tech", "by": "rule"}}, "route cannot be edited"),
        ({"tasks": [{"id": "root", "brief": "Other"}]}, "tasks cannot be edited"),
        (
            {"tasks": [{"id": "root", "brief": "invoice", "agent": "billing", "status": "done"}]},
            "tasks",
        ),
        ({"tasks": "none"}, "tasks cannot be edited"),
        ({"usage": {}}, "usage cannot be edited"),
    ],
)
def test_an_edit_that_makes_no_sense_is_refused_and_the_run_is_unharmed(hosted, edit, why):
    graph, model, _ = hosted({"billing": ["Done."]})
    graph.invoke(INVOICE, THREAD, interrupt_before=["billing"])
    sound = graph.get_state(THREAD)
    graph.update_state(THREAD, edit)
    with pytest.raises(InputError, match=why):
        graph.invoke(None, THREAD)
    last = graph.invoke(None, sound.config)["messages"][-1]
    assert (last.text, last.response_metadata["run"]) == ("Done.", sound.values["run"])
    assert len(model.seen) == 1


def test_an_open_question_cannot_be_edited_away(hosted):
    graph, _, _ = hosted({"billing": [ask_user("Which?"), echo]})
    graph.invoke(INVOICE, THREAD)
    graph.update_state(THREAD, {"questions": []})
    with pytest.raises(InputError, match="questions cannot be edited"):
        graph.invoke(None, THREAD)


def test_a_refused_edit_can_be_put_right(hosted):
    graph, _, _ = hosted({"tech": ["Tech."]})
    graph.invoke(INVOICE, THREAD, interrupt_before=["billing"])
    graph.update_state(THREAD, {"agent": "teck"})
    with pytest.raises(InputError, match="Did you mean tech"):
        graph.invoke(None, THREAD)
    graph.update_state(THREAD, {"agent": "tech"})
    assert answer(graph.invoke(None, THREAD)) == "Tech."


def test_a_fork_does_not_ask_an_external_agent_the_same_again(hosted):
    sent = []

    def send(state):
        sent.append(1)
        return {"messages": [("ai", "Sent.")]}

    post = StateGraph(MessagesState).add_node(send).add_edge(START, "send").compile()
    graph, _, _ = hosted({}, more=[Agent("post", "Mail", graph=post, keywords="mail")])
    graph.invoke({"messages": "mail"}, THREAD)
    assert (answer(graph.invoke(None, before(graph, "post"))), sent) == ("Sent.", [1])


def test_time_travel_in_a_parent_graph_pays_nothing_twice(hosted):
    team, _, paid = hosted({"billing": [REFUND, "A", REFUND, "B", REFUND, "C"]})
    parent = StateGraph(MessagesState).add_node("greet", lambda _: {}).add_edge(START, "greet")
    parent.add_node("desk", team.copy({"checkpointer": None})).add_edge("greet", "desk")
    graph = parent.compile(checkpointer=team.checkpointer)
    graph.invoke(INVOICE, THREAD)
    forks = [graph.invoke(None, before(graph, node)) for node in ("desk", "greet")]
    assert ([*map(answer, forks)], paid) == (["B", "C"], [1])


def test_a_parent_graph_that_runs_the_team_twice_on_the_same_messages_makes_no_fork(hosted):
    team, _, paid = hosted({"billing": [REFUND, "A", REFUND, "B"]})
    inner = team.copy({"checkpointer": None})
    parent = StateGraph(MessagesState).add_node("desk", lambda state: inner.invoke(state) and {})
    parent.add_edge(START, "desk")
    parent.add_conditional_edges("desk", lambda _: END if model_is_done.pop() else "desk")
    model_is_done = [True, False]
    parent.compile(checkpointer=team.checkpointer).invoke(INVOICE, THREAD)
    assert paid == [1, 1]


def around(team, node=None):
    """A parent graph whose node `desk` is the team, or this function of it and the state."""
    inner = team.copy({"checkpointer": None})
    parent = StateGraph(MessagesState).add_edge(START, "desk")
    parent.add_node("desk", (lambda state: node(inner, state)) if node else inner)
    return parent.compile(checkpointer=team.checkpointer)


def test_an_answer_to_a_parent_graph_never_reaches_an_approval_that_nobody_has_seen(hosted):
    team, _, paid = hosted(
        {"billing": [REFUND, call("refund", order=2), "Ok"]}, {"approve": "refund"}
    )
    graph = around(team)
    graph.invoke(INVOICE, THREAD)
    graph.update_state(THREAD, {"messages": [("system", "Be brief.")]})
    (asked,) = graph.invoke(Command(resume="yes"), THREAD)["__interrupt__"]
    graph.invoke(None, THREAD)
    assert (asked.value["arguments"]["order"], paid) == (2, [])
    assert (answer(graph.invoke(Command(resume="yes"), THREAD)), paid) == ("Ok", [2])


def test_after_an_edit_a_bare_answer_goes_to_neither_of_two_questions(hosted):
    script = {"supervisor": [FAN_OUT], "a": [REFUND], "b": [ask_user("Sure?")]}
    graph, _, paid = hosted(script, {"approve": "refund"}, context={"city": {}})
    graph.invoke({"messages": "Go"}, THREAD)
    graph.update_state(THREAD, {"city": "Oslo"})
    assert (len(graph.invoke(Command(resume="yes"), THREAD)["__interrupt__"]), paid) == (2, [])


@pytest.mark.parametrize("order", [["B1", "A1", "B2"], ["B1", "B2", "A1"], ["A1", "B1", "B2"]])
def test_questions_in_a_fan_out_are_answered_in_any_order(hosted, order):
    script = {"a": [ask_user("A1"), "A"], "b": [ask_user("B1"), ask_user("B2"), "B"]}
    graph, _, _ = hosted(script | {"supervisor": [FAN_OUT, "Done."]})
    output = graph.invoke({"messages": "Go"}, THREAD)
    for text in order:
        ids = {asked.value["text"]: asked.id for asked in output["__interrupt__"]}
        output = graph.invoke(Command(resume={ids[text]: "!"}), THREAD)
    assert answer(output) == "Done."


def test_a_fork_of_a_node_that_writes_its_own_requests_pays_nothing_twice(hosted):
    def twice(team, _):
        return [team.invoke({"messages": f"invoice {order}"}) for order in (1, 2)][-1]

    def billing(seen):
        return call("refund", order=seen.last[-1]) if "invoice" in seen.last else "Done."

    team, _, paid = hosted({"billing": billing})
    graph = around(team, twice)
    graph.invoke(INVOICE, THREAD)
    graph.invoke(None, before(graph, "desk"))
    assert paid == [1, 2]
    graph.invoke(INVOICE, THREAD)
    assert paid == [1, 2, 1, 2]


def test_a_fork_repeats_no_call_of_a_nested_team_and_gets_a_new_answer_from_it(hosted):
    inner, _, paid = hosted({"billing": [REFUND, ask_user("More?"), REFUND, "A", REFUND, "B"]})
    outer = Team([Agent("branch", "All", graph=inner, keywords="invoice")], model=ScriptedModel([]))
    graph = outer.compile(checkpointer=inner.checkpointer)
    assert graph.invoke(INVOICE, THREAD)["__interrupt__"]
    start = before(graph, "branch")
    assert ([answer(graph.invoke(None, start)) for _ in range(2)], paid) == (["A", "B"], [1])


def test_a_paused_original_repeats_no_call_that_its_fork_has_made(hosted):
    graph, _, paid = hosted({"billing": [REFUND, "Fork.", REFUND, "Original."]})
    graph.invoke(INVOICE, THREAD, interrupt_before=["billing"])
    paused = graph.get_state(THREAD).config
    graph.invoke(None, before(graph, "supervisor"))
    assert (answer(graph.invoke(None, paused)), paid) == ("Original.", [1])


def test_an_original_that_python_resumes_repeats_no_call_that_its_fork_has_made(tmp_path):
    paid = []

    def refund(order: int) -> str:
        """Refund an order."""
        paid.append(order)
        return "Refunded."

    billing = {"tools": [refund], "approve": "refund"}
    team, _ = desk({"billing": [REFUND, REFUND, echo, echo]}, billing=billing, store=tmp_path)
    graph = team.compile(checkpointer=InMemorySaver())
    graph.invoke(INVOICE, THREAD)
    graph.invoke(None, before(graph, "supervisor"))
    graph.invoke(Command(resume="yes"), THREAD)
    assert (team.resume(team.runs()[0].id, "yes").answer, paid) == ("Refunded.", [1])


def test_a_thread_goes_on_in_python_without_the_answers_that_were_regenerated(tmp_path):
    script = {"billing": ["First.", "Follows.", "Second.", "Third.", lambda seen: seen.text]}
    team, _ = desk(script, store=tmp_path)
    graph = team.compile(checkpointer=InMemorySaver())
    for request in (INVOICE, INVOICE):
        graph.invoke(request, THREAD)
    for _ in range(2):
        graph.invoke(None, before(graph, "supervisor"))
    shown = team.run("invoice", thread="t").answer
    assert [word in shown for word in ("First", "Follows", "Second", "Third")] == [0, 0, 0, 1]


def test_a_system_message_that_is_added_in_the_middle_of_a_run_is_read_by_that_run(hosted):
    script = {"supervisor": [FAN_OUT, lambda seen: seen.messages[0].text], "a": ["A"], "b": ["B"]}
    graph, _, _ = hosted(script)
    graph.invoke({"messages": "Go"}, THREAD, interrupt_after=["join"])
    graph.update_state(THREAD, {"messages": [("system", "Be brief.")]})
    assert "Be brief." in answer(graph.invoke(None, THREAD))


def test_the_agent_can_be_set_before_the_request_is_routed(hosted):
    graph, _, _ = hosted({"tech": ["Tech."]})
    graph.invoke(INVOICE, THREAD, interrupt_before=["supervisor"])
    graph.update_state(THREAD, {"agent": "tech"})
    assert answer(graph.invoke(None, THREAD)) == "Tech."
