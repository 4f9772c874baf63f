"""`remember`, `recall`, `search_knowledge` and `search_results`."""

from collections.abc import Callable, Sequence
from typing import Any

from retinue.core.errors import Mistake, choices
from retinue.core.task_record import TaskRecord
from retinue.core.text import some_of
from retinue.core.threads import in_thread
from retinue.engine.actions.action import STRING, Act, Action, Schema, function
from retinue.engine.session import Session
from retinue.memory.documents import split
from retinue.memory.memory import scope_name
from retinue.memory.search import Index, Passage

_LONGEST_MEMORY = 4_000
_FOUND = 6
_PRIVATE = ("user", "login", "thread")
_MOST_SEARCHED_BY_MEANING = 500


def _scopes(session: Session, task: TaskRecord) -> dict[str, str]:
    """The scopes that the task may recall from, each with whose it is."""
    started = session.record.started
    scopes = {"agent": session.record.founder(task.agent), "team": session.roster.settings.name}
    if started.user:
        scopes = {"user": started.user, **scopes}
    elif started.login:
        scopes = {"login": started.login, **scopes}
    elif started.is_on_a_thread:
        scopes = {"thread": started.thread, **scopes}
    return {scope: scope_name(started.owner, name) for scope, name in scopes.items()}


async def _remember(act: Act) -> str:
    scopes, text = _scopes(act.session, act.task), act.text("text").strip()
    scope, shared = act.text("scope", optional=True) or "user", act.member.agent.remembers
    if scope in _PRIVATE:
        scope = next(iter(scopes))
        if scope not in _PRIVATE:
            raise Mistake(
                "nothing was kept, since this run has no user or thread that the memory could "
                "belong to. The application must start the run with user= or thread="
            )
    elif scope not in shared:
        raise Mistake(
            f"you may not write to the scope {scope!r}. {choices(scope, ['user', *shared])}"
        )
    if len(text) > _LONGEST_MEMORY:
        raise Mistake(f"one memory can have {_LONGEST_MEMORY:,} characters")
    memory, started = act.session.memory, act.session.record.started
    await _blocking(memory._remember, scope, scopes[scope], text, act.task.agent, started)
    return f"Remembered for this {'user' if scope == 'login' else scope}."


async def _recall(act: Act) -> str:
    scopes, started = _scopes(act.session, act.task), act.session.record.started
    recall = act.session.memory._recall
    return _listed(await _blocking(recall, scopes, act.text("query"), _FOUND, started))


async def _search_knowledge(act: Act) -> str:
    query, memory = act.text("query"), act.session.memory
    found, left_out = await _blocking(lambda: memory._documents().search(query, _FOUND))
    note = f"\n\n[Not searched, since they cannot be read: {some_of(left_out)}]" if left_out else ""
    return _listed(found) + note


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
        "enum": ["user", *session.staff[task.agent].agent.remembers],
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
