"""`remember`, `recall`, `search_knowledge` and `search_results`."""

from collections.abc import Callable, Sequence
from typing import Any

from retinue.core.errors import Mistake, choices
from retinue.core.task_record import TaskRecord
from retinue.core.threads import in_thread
from retinue.engine.actions.action import STRING, Act, Action, Schema, function
from retinue.engine.session import Session
from retinue.memory.documents import split
from retinue.memory.search import Index, Passage

_LONGEST_MEMORY = 4_000
_FOUND = 6
_MOST_SEARCHED_BY_MEANING = 500


def _owners(session: Session, task: TaskRecord) -> dict[str, str]:
    """The scopes open to the task, the default first."""
    user, owner = session.record.started.user, session.record.started.owner
    shared = {"agent": session.record.founder(task.agent), "team": session.roster.settings.name}
    scopes = {"user": user, **shared} if user else shared
    # No id has a tab in it, so no user's name can pass for another owner's.
    return {scope: f"{owner}\t{name}" for scope, name in scopes.items()} if owner else scopes


async def _remember(act: Act) -> str:
    owners, text = _owners(act.session, act.task), act.text("text").strip()
    scope = act.text("scope", optional=True) or next(iter(owners))
    if scope not in owners:
        raise Mistake(f"this run has no {scope!r} scope. {choices(scope, owners)}")
    if len(text) > _LONGEST_MEMORY:
        raise Mistake(f"one memory can have {_LONGEST_MEMORY:,} characters")
    await _blocking(
        act.session.memory._remember,
        scope,
        owners[scope],
        text,
        act.task.agent,
        act.session.record.id,
    )
    return f"Remembered for this {scope}."


async def _recall(act: Act) -> str:
    owners = _owners(act.session, act.task)
    return _listed(await _blocking(act.session.memory._recall, owners, act.text("query"), _FOUND))


async def _search_knowledge(act: Act) -> str:
    query, memory = act.text("query"), act.session.memory
    return _listed(await _blocking(lambda: memory._documents().search(query, _FOUND)))


async def _search_results(act: Act) -> str:
    query, meanings = act.text("query"), act.session.memory._meanings
    done = [
        (t.id, t.agent, t.result or "")
        for t in act.session.record.tasks.values()
        if t.status == "done"
    ]

    def search() -> list[Passage]:
        passages = [
            Passage(f"task {id}, by {agent}", text)
            for id, agent, result in done
            for _, text in split(result)
        ]
        # Results have no stored vectors, and embedding thousands for one query would take too long.
        return Index(
            passages, meanings if len(passages) <= _MOST_SEARCHED_BY_MEANING else None
        ).search(query, _FOUND)

    return _listed(await _blocking(search))


async def _blocking(work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return await in_thread(work, *arguments)
    except Exception as error:  # the memory's trouble is a tool's error, not the run's end
        raise Mistake(f"the memory is out of order: {error}") from error


def _listed(found: Sequence[Passage]) -> str:
    return (
        "\n\n".join(f"[{passage.source}]\n{passage.text}" for passage in found)
        or "Nothing was found."
    )


def _remember_schema(session: Session, task: TaskRecord) -> Schema:
    scope = {
        "type": "string",
        "enum": list(_owners(session, task)),
        "description": "whom it is kept for",
    }
    return function(
        "remember", "Keep a fact for later runs.", optional=["scope"], text=STRING, scope=scope
    )


def _searching(name: str, description: str) -> Callable[..., Schema]:
    return lambda *_: function(name, description, query=STRING)


REMEMBER = Action(_remember, _remember_schema, slow=True)
RECALL = Action(
    _recall, _searching("recall", "Search what was remembered in earlier runs."), slow=True
)
SEARCH_KNOWLEDGE = Action(
    _search_knowledge,
    _searching("search_knowledge", "Search the team's documents. Cite the sources given."),
    slow=True,
)
SEARCH_RESULTS = Action(
    _search_results,
    _searching("search_results", "Search the results of this run's finished tasks."),
    slow=True,
)
