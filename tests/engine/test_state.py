"""What the team graph's state shows, and a team's own typed state."""

import asyncio
import dataclasses
import operator
from datetime import date
from typing import Annotated, TypedDict

import pytest
from desk import desk
from langchain_core.messages import AnyMessage
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import add_messages
from langgraph.types import Command
from pydantic import AfterValidator, BaseModel, Field, SecretStr, field_validator

from retinue import ConfigError, Event, InputError, Team
from retinue.core.events import _any_event
from retinue.testing import ask_user, call, delegate, handoff

THREAD = {"configurable": {"thread_id": "t"}}
INVOICE = {"messages": [("user", "invoice")]}
NOTES = {"notes": {"write": "all"}}


class AsDict(TypedDict):
    customer: str
    notes: Annotated[list[str], operator.add]


@dataclasses.dataclass
class AsDataclass:
    customer: str
    notes: Annotated[list[str], operator.add] = dataclasses.field(default_factory=list)


class AsModel(BaseModel):
    customer: str
    notes: Annotated[list[str], operator.add] = Field(default_factory=list)


in_each_form = pytest.mark.parametrize("state", [AsDict, AsDataclass, AsModel])


def note(text):
    return call("write_context", key="notes", value=[text])


def test_the_state_shows_the_run_as_its_json_does(tmp_path):
    plan = delegate(("a", "billing", "A"), ("b", "tech", "B", ["a"]))
    team, _ = desk({"supervisor": [plan, "Done."], "a": ["Ay"], "b": ["Bee"]}, store=tmp_path)
    graph = team.compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": "Go"}, THREAD)
    state = graph.get_state(THREAD).values
    run = team.get(state["run"]).model_dump()
    for key in ("route", "tasks", "questions", "usage", "context"):
        assert state[key] == run[key]
    assert state["agent"] == state["messages"][-1].name == "supervisor"


@pytest.mark.parametrize("asker", ["supervisor", "billing", "subtask", "subtask of a subtask"])
def test_the_state_shows_a_question_while_it_waits(asker):
    asks = [ask_user("Which?"), "Done."]
    plan = [delegate(("a", "billing", "A"), ("b", "billing", "B", ["a"])), "Done."]
    script = {
        "supervisor": {"supervisor": asks},
        "billing": {"supervisor": [handoff("billing")], "billing": asks},
        "subtask": {"supervisor": plan, "a": asks, "b": ["B"]},
    }.get(asker) or {
        "supervisor": [delegate(("lead", "tech", "L")), "Done."],
        **{"lead": plan, "a": asks, "b": ["B"]},
    }
    team, model = desk(script, tech={"delegates_to": "billing"})
    graph = team.compile(checkpointer=InMemorySaver())
    (asked,) = graph.invoke({"messages": "Go"}, THREAD)["__interrupt__"]
    assert graph.get_state(THREAD).values["questions"] == [asked.value]
    assert graph.invoke(Command(resume="42"), THREAD)["messages"][-1].text == "Done."
    assert graph.get_state(THREAD).values["questions"] == []
    model.assert_finished()


def test_each_nodes_update_says_what_changed():
    plan = delegate(("a", "tech", "A"))
    script = {"supervisor": [plan, handoff("billing")], "billing": [handoff("tech")]}
    team, _ = desk(script | {"tech": ["Ay", "Fixed."]})
    updates = [u for chunk in team.graph.stream({"messages": "Go"}) for u in chunk.items()]
    by_node = dict(updates)
    assert all(update for _, update in updates)
    assert [(task["id"], task["result"]) for task in by_node["subtask"]["tasks"]] == [("a", "Ay")]
    assert by_node["supervisor"]["route"] == {"agent": "billing", "by": "model"}
    assert by_node["billing"]["agent"] == by_node["handoff"]["agent"] == "tech"
    assert "route" not in by_node["tech"] and by_node["tech"]["usage"]["model_calls"] == 5


def test_a_specialists_subgraph_shows_its_own_calls_and_results():
    script = {"billing": [call("refund", order=1), ask_user("More?"), "No."]}
    graph = desk(script)[0].compile(checkpointer=InMemorySaver())
    graph.invoke(INVOICE, THREAD)
    made, result, asked = graph.get_state(THREAD, subgraphs=True).tasks[0].state.values["messages"]
    assert (made.tool_calls[0]["args"], result.text) == ({"order": 1}, "order 1 refunded")
    assert asked.tool_calls[0]["name"] == "ask_user"


def test_the_state_holds_only_the_start_of_a_long_result():
    script = {"supervisor": [delegate(("a", "tech", "A")), "Done."], "a": ["word " * 5_000]}
    graph = desk(script)[0].compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": "Go"}, THREAD)
    assert len(graph.get_state(THREAD).values["tasks"][1]["result"]) < 1_100


@in_each_form
def test_shared_keys_are_reduced_as_declared_in_python_and_as_a_graph(state):
    plan = delegate(("a", "tech", "A"), ("b", "tech", "B", ["a"]))
    script = {
        "supervisor": [plan, "Done."] * 2,
        "a": [note("a"), "A"] * 2,
        "b": [note("b"), "B"] * 2,
    }
    team, model = desk(script, state=state, context=NOTES)
    given = {"customer": "ana", "notes": ["old"]}
    wanted = {"customer": "ana", "notes": ["old", "a", "b"]}
    assert team.run("Go", context=given).context == wanted
    output = team.graph.invoke({"messages": "Go", **given})
    assert output.pop("messages") and output == wanted
    assert not any("ana" in seen.text.split('"') for seen in model.seen)  # it is not granted


@in_each_form
def test_a_value_of_the_wrong_type_is_refused_wherever_it_comes_from(state):
    script = {"billing": [call("write_context", key="notes", value=[5]), lambda seen: seen.last]}
    team, _ = desk(script, state=state, context=NOTES)
    with pytest.raises(InputError, match=r"customer.*string"):
        team.run("invoice", context={"customer": 5})
    graph = team.compile(checkpointer=InMemorySaver())
    graph.invoke(INVOICE | {"customer": "ana"}, THREAD, interrupt_before=["billing"])
    graph.update_state(THREAD, {"customer": 5})
    with pytest.raises(InputError, match=r"customer.*string"):
        graph.invoke(None, THREAD)
    graph.update_state(THREAD, {"customer": "bo"})
    output = graph.invoke(None, THREAD)
    assert "does not suit notes" in output["messages"][-1].text
    assert (output["customer"], output["notes"]) == ("bo", [])


def test_a_models_validators_defaults_and_types_hold():
    class Order(BaseModel):
        code: str
        day: date = date(2026, 1, 2)

        @field_validator("code")
        @classmethod
        def in_capitals(cls, code):
            return code.upper()

    team, _ = desk({"billing": ["Done."]}, state=Order)
    with pytest.raises(InputError, match="code"):
        team.graph.invoke(INVOICE)
    output = team.graph.invoke(INVOICE | {"code": "ab"})
    assert (output["code"], output["day"]) == ("AB", date(2026, 1, 2))


def test_a_thread_keeps_its_shared_keys_and_an_edit_goes_through_the_reducer():
    script = {"billing": [note("a"), "A", note("b"), ask_user("?"), note("c"), "B"]}
    graph = desk(script, state=AsDict, context=NOTES)[0].compile(checkpointer=InMemorySaver())
    updates = [*graph.stream(INVOICE | {"customer": "ana"}, THREAD)]
    assert updates[-1]["billing"]["notes"] == ["a"]
    graph.update_state(THREAD, {"notes": ["between"]})
    graph.invoke(INVOICE, THREAD)
    output = graph.invoke(Command(resume="!", update={"notes": ["paused"]}), THREAD)
    assert (output["customer"], output["notes"]) == ("ana", ["a", "between", "b", "paused", "c"])
    assert graph.get_state(THREAD).values["context"]["notes"] == output["notes"]


def test_a_team_shares_its_fields_with_a_parent_graph_and_no_others():
    class Customer(MessagesState):
        customer: str

    class Parent(Customer):
        agent: str
        tasks: list[str]
        context: str

    script = {"billing": [call("write_context", key="customer", value="bo"), "Done."]}
    team, model = desk(script, state=Customer, context={"customer": {"write": "billing"}})
    parent = StateGraph(Parent).add_node("desk", team.graph).add_edge(START, "desk").compile()
    own = {"agent": "Smith", "tasks": ["wash"], "context": "mine"}
    output = parent.invoke({**INVOICE, **own, "customer": "ana"})
    assert output.pop("messages") and output == own | {"customer": "bo"}
    assert '"ana"' in model.seen[0].text


@pytest.mark.parametrize(
    ("state", "why"),
    [
        (TypedDict("Unsaved", {"key": Annotated[str, UntrackedValue]}), "every field is stored"),
        (dict, "give a TypedDict"),
        (TypedDict("Clash", {"tasks": int}), "has a key 'tasks'"),
        (TypedDict("Odd", {"team": Team}), "team must be one that can be stored as JSON"),
    ],
)
def test_a_state_that_cannot_be_used_is_refused_when_the_team_is_built(state, why):
    with pytest.raises(ConfigError, match=why):
        desk({}, state=state)


def test_a_team_file_names_its_state(tmp_path):
    (tmp_path / "shop_state.py").write_text(
        "from pydantic import BaseModel\nclass Shop(BaseModel):\n    city: str = 'Oslo'\n"
    )
    (tmp_path / "team.yaml").write_text(
        "state: shop_state:Shop\nagents: [{name: a, description: A, keywords: go}]"
    )
    team = Team.from_file(tmp_path / "team.yaml", model=desk(["Done."])[1])
    assert team.run("go").context == {"city": "Oslo"}


def test_a_system_message_is_in_the_system_message_of_every_turn():
    team, model = desk({"billing": [call("refund", order=1), "A", "B"]})
    graph = team.compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": [("system", "Be kind."), ("user", "invoice")]}, THREAD)
    graph.invoke(INVOICE, THREAD)
    assert [seen.messages[0].text.count("Be kind.") for seen in model.seen] == [1, 1, 1]
    assert not any("Be kind." in message.text for message in model.seen[-1].messages[1:])


@pytest.mark.parametrize(
    ("decision", "result"),
    [
        ({"type": "approve"}, f"order {25 * 10**18} refunded"),
        ({"type": "edit", "edited_action": {"name": "refund", "args": {"order": 2}}}, "order 2"),
        ({"type": "reject", "message": "Too much."}, "refused this call. Too much."),
    ],
)
def test_an_approval_has_langchains_shape_also_for_a_huge_number(decision, result):
    script = {"billing": [call("refund", order=25 * 10**18), lambda seen: seen.last]}
    graph = desk(script, billing={"approve": "refund"})[0].compile(checkpointer=InMemorySaver())
    (asked,) = graph.invoke(INVOICE, THREAD)["__interrupt__"]
    (action,), (review,) = asked.value["action_requests"], asked.value["review_configs"]
    assert (action["name"], action["args"]) == ("refund", {"order": str(25 * 10**18)})
    assert review == {"action_name": "refund", "allowed_decisions": ["approve", "edit", "reject"]}
    assert (
        result
        in graph.invoke(Command(resume={"decisions": [decision]}), THREAD)["messages"][-1].text
    )


def test_a_hosted_run_has_one_home(tmp_path):
    for store in (None, tmp_path):
        team, _ = desk({"billing": ["Zebra."]}, store=store)
        saver = InMemorySaver()
        team.compile(checkpointer=saver).invoke(
            INVOICE, {"configurable": {"thread_id": "t", "user": "al"}}
        )
        namespaces = {each.config["configurable"]["checkpoint_ns"] for each in saver.list(None)}
        assert any(name.startswith("retinue-") for name in namespaces) == (store is None)
        saver.delete_thread("t")
        assert not [*saver.list(None)]
        assert team.forget("al").runs == (store is not None)
        assert team.runs() == []


def test_a_run_that_a_host_began_can_be_answered_from_python(tmp_path):
    team, _ = desk({"billing": [ask_user("Which?"), "Done."]}, store=tmp_path)
    graph = team.compile(checkpointer=InMemorySaver())
    graph.invoke(INVOICE, THREAD)
    assert team.resume(team.runs()[0].id, "42").answer == "Done."
    assert graph.invoke(None, THREAD)["messages"][-1].text == "Done."
    assert [run.status for run in team.runs()] == ["done"]


async def test_a_hosted_run_can_be_cancelled_through_its_store(tmp_path):
    team, _ = desk({"billing": ["Never."]}, delay=60, store=tmp_path)
    async for event in team.graph.astream(INVOICE, stream_mode="custom"):
        if event["type"] == "model_called":
            cancelling = asyncio.create_task(team.acancel(event["run"]))
    assert (await cancelling).status == "cancelled"


def test_a_subclass_of_event_leaves_stored_runs_readable(tmp_path):
    class Mine(Event):
        pass

    _any_event.cache_clear()
    team, _ = desk({"billing": ["Done."]}, store=tmp_path)
    assert team.get(team.run("invoice").id).answer == "Done."


@pytest.mark.parametrize("stored", [False, True])
def test_the_last_none_of_the_runs_is_no_run(tmp_path, stored):
    team, _ = desk({"billing": ["Done."]}, store=tmp_path if stored else None)
    team.run("invoice")
    assert (team.runs(last=0), len(team.runs(last=5))) == ([], 1)


def test_a_value_that_no_agent_wrote_comes_back_as_it_was_given():
    class Kept(BaseModel, strict=True):
        password: SecretStr
        day: date
        extras: dict

    given = {"password": SecretStr("hunter2"), "day": date.min, "extras": {"day": date.max}}
    team, _ = desk({"billing": ["Done."]}, state=Kept)
    output = team.graph.invoke(INVOICE | given)
    assert output.pop("messages") and output == given


def test_a_validator_changes_a_value_once():
    class Titled(BaseModel):
        name: Annotated[str, AfterValidator(lambda name: f"Dr {name}")]

    graph = desk({"billing": ["A", "B"]}, state=Titled)[0].compile(checkpointer=InMemorySaver())
    graph.invoke(INVOICE | {"name": "Ada"}, THREAD)
    assert graph.invoke(INVOICE, THREAD)["name"] == "Dr Ada"


def test_a_second_list_of_messages_takes_dicts_and_keeps_their_ids():
    class Logged(TypedDict):
        log: Annotated[list[AnyMessage], add_messages]

    write = call("write_context", key="log", value=[{"role": "user", "content": "Hello"}])
    script = {"billing": [write, ask_user("Which?"), write, "Done."]}
    team, _ = desk(script, state=Logged, context={"log": {"write": "billing"}})
    graph, thread = team.compile(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "t"}}
    [first] = graph.invoke({"messages": "invoice"}, thread)["log"]
    log = graph.invoke(Command(resume="That"), thread)["log"]
    assert (log[0], [message.text for message in log]) == (first, ["Hello", "Hello"])
