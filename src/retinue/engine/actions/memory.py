"""`remember`, `recall`, `search_knowledge` and `search_results`."""

from collections.abc import Callable, Sequence
from typing import Any

from retinue.core.errors import Mistake, choices
from retinue.core.schemas import function
from retinue.core.source import Excerpt
from retinue.core.task_record import TaskRecord
from retinue.core.threads import in_thread
from retinue.engine.actions.action import STRING, Action, Schema, ToolUse
from retinue.engine.runtime.view import RunView
from retinue.memory.consulting import consult
from retinue.memory.memory import scope_name
from retinue.memory.passages import split
from retinue.memory.search import Index, Passage
from retinue.toolkit.documents.paging import Wanted

_LONGEST_MEMORY = 4_000
_FOUND = 6
_PRIVATE = ("user", "login", "thread")
_MOST_SEARCHED_BY_MEANING = 500


def _scopes(view: RunView, task: TaskRecord) -> dict[str, str]:
    """The scopes that the task may recall from, each with whose it is."""
    started = view.record.started
    scopes = {"agent": view.record.declared_agent(task.agent), "team": view.roster.settings.name}
    if started.user:
        scopes = {"user": started.user, **scopes}
    elif started.login:
        scopes = {"login": started.login, **scopes}
    elif started.is_on_a_thread:
        scopes = {"thread": started.thread, **scopes}
    return {scope: scope_name(started.owner, name) for scope, name in scopes.items()}


async def _remember(use: ToolUse) -> str:
    scopes, text = _scopes(use.view, use.task), use.text("text").strip()
    scope, shared = use.text("scope", optional=True) or "user", use.member.agent.remembers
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
    memory, started = use.step.resources.memory, use.view.record.started
    await _blocking(memory._remember, scope, scopes[scope], text, use.task.agent, started)
    return f"Remembered for this {'user' if scope == 'login' else scope}."


async def _recall(use: ToolUse) -> str:
    scopes, started = _scopes(use.view, use.task), use.view.record.started
    recall = use.step.resources.memory._recall
    return _listed(await _blocking(recall, scopes, use.text("query"), _FOUND, started))


async def _search_knowledge(use: ToolUse) -> str:
    folder = use.member.agent.knowledge or use.view.roster.settings.knowledge
    assert folder, "the roster has checked that there is one"
    knowledge = use.step.resources.memory._documents(folder)
    query, path = (use.text(name, optional=True).strip() for name in ("query", "path"))
    wanted = Wanted(_number(use, "page") or 1, _number(use, "start_line"))
    excerpt: Excerpt = await _blocking(consult, knowledge, query, path, wanted)
    await use.note_sources(excerpt.sources, excerpt.unread)
    return excerpt.text


def _number(use: ToolUse, name: str) -> int:
    written = use.text(name, optional=True).strip() or "0"
    if not (written.isdecimal() and len(written) < 12):
        raise Mistake(f"{name} must be a whole number from 1")
    return int(written)


async def _search_results(use: ToolUse) -> str:
    query, meanings = use.text("query"), use.step.resources.memory._meanings
    done = [
        (t.id, t.agent, t.result or "")
        for t in use.view.record.tasks.values()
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
    except Mistake:
        raise
    except Exception as error:  # the memory's trouble is a tool's error, not the run's end
        raise Mistake(f"the memory is out of order: {error}") from error


def _listed(found: Sequence[Passage]) -> str:
    return (
        "\n\n".join(f"[{passage.source}]\n{passage.text}" for passage in found)
        or "Nothing was found."
    )


def _remember_schema(view: RunView, task: TaskRecord) -> Schema:
    scope = {
        "type": "string",
        "enum": ["user", *view.agents[task.agent].agent.remembers],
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
    lambda *_: function(
        "search_knowledge",
        "Search the documents, or only those at path. With no query, read the document at path, "
        "or list them all. Cite the sources given, as in [a.pdf, page 3].",
        optional=["query", "path", "page", "start_line"],
        query=STRING,
        path=STRING,
        page={"type": "integer"},
        start_line={"type": "integer"},
    ),
    slow=True,
)
SEARCH_RESULTS = Action(
    _search_results,
    _searching("search_results", "Search the results of this run's finished tasks."),
    slow=True,
)
