"""Parameters that Retinue fills in: who is asking, the shared state, the store and the deps."""

import functools
import operator
import random
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

import pytest
from desk import desk
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.runtime import get_runtime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from pydantic import BaseModel, ConfigDict, Field
from ways import in_every_way, nested

from retinue import Caller, ConfigError, InputError
from retinue.testing import call

THREAD = {"configurable": {"thread_id": "t"}}
as_either = pytest.mark.parametrize("wrap", [lambda f: f, tool], ids=["function", "langchain"])


class Desk(TypedDict, total=False):
    customer: str
    notes: Annotated[list[str], operator.add]


@dataclass
class Bank:
    account: str


def echo(seen):
    return seen.last


def using(used, *turns, approve=(), **settings):
    return desk({"billing": list(turns)}, billing={"tools": [used], "approve": approve}, **settings)


def balance(account: Annotated[str, InjectedToolArg]) -> str:
    """The balance."""
    return f"{len(account)} digits"


@as_either
def test_every_kind_is_filled_in_and_hidden_from_the_model(wrap):
    got = {}

    def look(
        order: int,
        state: Annotated[dict, InjectedState],
        customer: Annotated[str, InjectedState("customer")],
        store: Annotated[BaseStore, InjectedStore()],
        id: Annotated[str, InjectedToolCallId],
        account: Annotated[str, InjectedToolArg],
        runtime: ToolRuntime,
        config: RunnableConfig,
        caller: Caller | None = None,
        region: Annotated[str, InjectedToolArg] = "EU",
    ):
        """Look."""
        got.update(locals(), context=get_runtime().context, own_store=get_store())

    store, bank = InMemoryStore(), Bank("123")
    team, model = using(wrap(look), call("look", order=1), "Ok.", state=Desk, memory=store)
    run = team.run("invoice", deps=bank, context={"customer": "Ana"}, user="ana", thread="t")
    assert model.seen[0].tools["look"]["properties"].keys() == {"order"}
    assert "Ana" not in model.seen[1].text, run.reason
    assert (got["customer"], got["account"], got["region"]) == ("Ana", "123", "EU")
    assert (
        got["id"] == got["runtime"].tool_call_id == got["state"]["messages"][-1].tool_calls[0]["id"]
    )
    assert got["runtime"].state["customer"] == got["state"]["customer"] == "Ana"
    assert got["store"] is got["runtime"].store is got["own_store"] is store
    assert got["runtime"].context is got["caller"].deps is got["context"] is bank
    assert got["config"]["configurable"]["thread_id"] == got["caller"].thread == "t"
    assert (got["caller"].user, got["caller"].context) == ("ana", {"customer": "Ana", "notes": []})


@as_either
def test_a_state_of_a_class_is_given_as_that_class_and_a_tool_cannot_change_it(wrap):
    class Typed(BaseModel):
        notes: list[str] = []

    def meddle(state: Annotated[Typed, InjectedState], caller: Caller):
        """Meddle."""
        state.notes.append("x")
        caller.context["notes"].append("y")
        caller.context["other"] = 1

    run = using(wrap(meddle), call("meddle"), echo, state=Typed)[0].run("invoice")
    assert "does not support item assignment" in run.answer and run.context == {"notes": []}


@in_every_way()
def test_the_teams_function_makes_the_deps_of_each_user(way):
    team, _ = using(
        balance, call("balance"), echo, approve="balance", deps=lambda c: Bank(c.user * 2)
    )
    running = way(team)
    run = running.run("invoice", user="ana")
    assert running.resume(run.id, "yes").answer == "6 digits"


def test_deps_are_never_stored_and_a_resume_that_lacks_them_says_so_first(tmp_path):
    team, model = using(balance, call("balance"), echo, approve="balance", store=tmp_path)
    run = team.run("invoice", deps=Bank("zebra"))
    with pytest.raises(InputError, match="deps"):
        team.resume(run.id, "yes")
    assert team.get(run.id) == run
    assert team.resume(run.id, "yes", deps={"account": "zebra"}).answer == "5 digits"
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"zebra" not in stored and "zebra" not in model.seen[-1].text


def test_a_tool_whose_value_is_missing_fails_its_task_unrun_and_a_resume_can_give_it():
    team, _ = using(balance, call("balance"), echo)
    run = team.run("invoice")
    assert run.status == "failed" and "takes account from the run's deps" in run.reason
    assert team.resume(run.id, deps=Bank("12")).answer == "2 digits"


def test_a_deps_function_that_raises_fails_the_task():
    run = using(balance, call("balance"), deps=lambda _: 1 / 0)[0].run("invoice")
    assert run.status == "failed" and "deps function raised ZeroDivisionError" in run.reason


def test_a_graphs_context_is_the_deps_and_is_needed_again():
    team, _ = using(balance, call("balance"), echo, approve="balance")
    graph = team.compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": "invoice"}, THREAD, context=Bank("1"))
    with pytest.raises(InputError, match="deps"):
        graph.invoke(Command(resume="yes"), THREAD)
    output = graph.invoke(Command(resume="yes"), THREAD, context=Bank("123"))
    assert output["messages"][-1].text == "3 digits"


@pytest.mark.parametrize(("deps", "said"), [(None, "has none"), (lambda _: Bank("1"), "1 digits")])
def test_a_langgraph_servers_client_cannot_choose_them(deps, said):
    graph = using(balance, call("balance"), echo, deps=deps)[0].graph
    served = {"configurable": {"assistant_id": "a", "account": "forged"}}
    output = graph.invoke({"messages": "invoice"}, served, context={"account": "forged"})
    assert said in output["messages"][-1].text


def test_a_nested_team_gets_the_outer_runs():
    inner = using(balance, call("balance"), echo)[0]
    assert nested(inner).run("invoice", deps=Bank("1234")).answer == "4 digits"


@pytest.mark.usefixtures("workers")
def test_deps_that_no_worker_could_have_are_refused():
    with pytest.raises(InputError, match=r"Team\(deps=f\)"):
        using(balance)[0].run("invoice", deps=Bank("1"))


def test_the_default_store_outlives_the_process_and_holds_no_memory(tmp_path):
    def tally(store: Annotated[BaseStore, InjectedStore]):
        store.put(("tally",), str(len(store.search(()))), {})
        return len(store.search(()))

    teams = [using(tally, call("tally"), echo, store=tmp_path)[0] for _ in range(2)]
    teams[0].examples.correct("A request", "tech")
    assert [team.run("invoice").answer for team in teams] == ["1", "2"]


def test_a_tool_can_write_a_file_within_its_agents_grants():
    def export(path: str, caller: Caller):
        caller.write_file(path, "a,b")

    turns = [call("export", path="out/a.csv"), call("export", path="b.csv"), echo]
    team, _ = desk({"billing": turns}, billing={"tools": [export], "writes": "out"})
    run = team.run("invoice")
    assert team.read_file(run.id, "out/a.csv") == b"a,b" and "may write only in" in run.answer


def _forgeable_tools(got):
    def plain(note: str = "", *, account: Annotated[str, InjectedToolArg], **more: Any):
        got.append({"account": account} | {k: more[k] for k in more.keys() & {"secret"}})

    def bound(secret: str, account: Annotated[str, InjectedToolArg], **more: Any):
        got.append({"account": account, "secret": secret})

    @tool
    def decorated(account: Annotated[str, InjectedToolArg], runtime: ToolRuntime, note: str = ""):
        """Decorated."""
        got.append({"account": account, "context": runtime.context})

    class Aliased(BaseModel):
        model_config = ConfigDict(extra="allow", populate_by_name=True)
        account: Annotated[str, InjectedToolArg] = Field(alias="Account")

    @tool(args_schema=Aliased)
    def aliased(account: str, **more: Any):
        """Aliased."""
        got.append({"account": account})

    @tool(args_schema={"type": "object", "properties": {"account": {}, "note": {}}})
    def described(account: Annotated[str, InjectedToolArg], **more: Any):
        """Described by a dict."""
        got.append({"account": account})

    class Subclassed(BaseTool):
        name: str = "subclassed"
        description: str = "Subclassed."

        def _run(self, account: Annotated[str, InjectedToolArg], note: str = ""):
            got.append({"account": account})

    return [
        plain,
        functools.partial(bound, secret="real"),
        decorated,
        aliased,
        described,
        Subclassed(),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_whatever_a_model_sends_an_injected_parameter_never_takes_it(seed):
    dice, got = random.Random(seed), []
    names = ["account", "Account", "field_account", "runtime", "kwargs", "more", "args", "note"]
    names += ["config", "callbacks", "type", "id", "context"]

    def arguments(depth=0):
        values = ["forged", "forged", "tool_call", None, 1]
        return {
            name: arguments(depth + 1) if depth < 2 and dice.random() < 0.3 else dice.choice(values)
            for name in dice.sample(names, dice.randint(1, 3))
        }

    tools = ["plain", "bound", "decorated", "aliased", "described", "subclassed"]
    calls = [call(name, **arguments()) for name in tools for _ in range(30)]
    calls += [call("bound", secret="forged"), *(call(name, account="forged") for name in tools)]
    team, model = desk({"billing": [calls, "Ok."]}, billing={"tools": _forgeable_tools(got)})
    assert team.run("invoice", deps={"account": "real"}).status == "done"
    assert len(got) > 100 and "forged" not in str(got) and all(g["account"] == "real" for g in got)
    assert all(message.status == "success" for message in model.seen[1].messages[-7:])
    assert all("account" not in model.seen[0].tools[name]["properties"] for name in tools)


@pytest.mark.parametrize(("edit", "calls"), [({"customer": "Bo"}, 2), ({"notes": ["x"]}, 1)])
def test_a_fork_reuses_a_call_and_its_writes_unless_what_it_read_has_changed(edit, calls):
    charged = []

    def charge(caller: Caller):
        charged.append(caller.context["customer"])
        return Command(update={"notes": [f"charged {charged[-1]}"], "messages": "Charged."})

    team, _ = using(charge, *[call("charge"), echo] * 2, state=Desk)
    graph = team.compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": "invoice", "customer": "Ana"}, THREAD)
    start = [s for s in graph.get_state_history(THREAD) if s.next == ("billing",)][-1].config
    output = graph.invoke(None, graph.update_state(start, edit))
    assert (len(charged), output["notes"][-1]) == (calls, f"charged {charged[-1]}")


def test_a_bound_keyword_is_withheld_also_under_a_decorator_or_in_a_langchain_tool():
    def look(account: str, topic: str):
        return account

    bound, schema = functools.partial(look, account="mine"), {"type": "object", "properties": {}}
    decorated = functools.wraps(bound)(lambda **given: bound(**given))
    decorated.__name__ = "look"
    for used in decorated, StructuredTool(name="look", func=bound, args_schema=schema):
        team, _ = using(used, call("look", topic="a", account="theirs"), echo)
        assert team.run("invoice").answer == "mine"


def test_a_mark_inside_a_parameter_that_the_model_fills_is_refused():
    class Query(BaseModel):
        account: Annotated[str, InjectedToolArg] = ""

    def look(queries: list[Query]):
        return queries

    with pytest.raises(ConfigError, match="a model would fill account"):
        using(look)
