"""`retinue run`, `resume` and `chat`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from retinue.cli.options import (
    JsonOption,
    ModelOption,
    TeamOption,
    load_team,
    login,
    note_former_store,
    read_limits,
    team_of_run,
)
from retinue.core.errors import InputError
from retinue.core.names import new_id
from retinue.core.references import load_reference
from retinue.tracing.text import plain

if TYPE_CHECKING:
    from retinue.core.run import Question, Run
    from retinue.team import Team

_LEAVING = ("exit", "quit")

FileOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--file", metavar="PATH", help="Copy a file, or a folder's contents, into the workspace."
    ),
]
ThreadOption = Annotated[
    str | None, typer.Option("--thread", metavar="ID", help="The conversation to carry on.")
]
OutOption = Annotated[
    Path | None,
    typer.Option(
        "--out", metavar="DIR", file_okay=False, help="Apply the run's changes to its files there."
    ),
]
UserOption = Annotated[
    str | None, typer.Option("--user", metavar="ID", help="Whom the run is for.")
]
ResultTypeOption = Annotated[
    str | None, typer.Option(metavar="MODULE:NAME", help="The type that the answer must have.")
]
LimitOption = Annotated[
    list[str] | None,
    typer.Option(
        "--limit", metavar="NAME=N", help="Set a limit for this run, as in model_calls=50."
    ),
]


def run(
    request: Annotated[str, typer.Argument(help="What the team should do.")],
    team: TeamOption = None,
    model: ModelOption = None,
    file: FileOption = None,
    thread: ThreadOption = None,
    id: Annotated[str | None, typer.Option("--id", metavar="RUN_ID", help="Name the run.")] = None,
    user: UserOption = None,
    limit: LimitOption = None,
    result_type: ResultTypeOption = None,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """Give a request to the team."""
    from retinue.cli.report import report, watch

    loaded, limits = load_team(team, model), read_limits(limit)
    if thread:
        note_former_store(loaded, thread)
    loaded._runner.login, id = login(), id if id is not None else new_id()
    options: dict[str, Any] = {
        "id": id,
        "thread": thread,
        "user": user,
        "files": file or (),
        "limits": limits,
        "result_type": result_type and load_reference(result_type, Path.cwd()),
    }
    raise typer.Exit(report(loaded, watch(loaded, id, loaded.run, request, **options), json, out))


def resume(
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID")],
    answer: Annotated[
        list[str] | None,
        typer.Option("--answer", metavar="[QUESTION_ID=]TEXT", help="An approval takes yes or no."),
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who answers. Default: your account.")
    ] = None,
    team: TeamOption = None,
    model: ModelOption = None,
    limit: LimitOption = None,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """Carry on a run that asked, is partial, stopped, failed or was cut short."""
    from retinue.cli.report import report, watch

    loaded, record = team_of_run(team, model, run_id)
    asked = [asked.question for asked in record.questions.values() if asked.answer is None]
    answers = _answers(answer or [], asked)
    outcome = watch(
        loaded, run_id, loaded.resume, run_id, answers, limits=read_limits(limit), by=by or login()
    )
    raise typer.Exit(report(loaded, outcome, json, out))


def chat(
    team: TeamOption = None,
    model: ModelOption = None,
    file: FileOption = None,
    thread: ThreadOption = None,
    user: UserOption = None,
    out: OutOption = None,
) -> None:
    """Talk with the team, and answer its questions in place. Ctrl-D ends it."""
    from retinue.cli.report import report, watch

    loaded = load_team(team, model)
    if thread:
        note_former_store(loaded, thread)
    loaded._runner.login, thread = login(), thread or new_id()
    print(f"Thread {plain(thread)}. Ctrl-D ends it.", file=sys.stderr)
    _show_what_is_open(loaded, thread, user)
    try:
        while (request := _read("you> ")) not in _LEAVING:
            id = new_id()
            outcome = watch(
                loaded, id, loaded.run, request, id=id, thread=thread, user=user, files=file or ()
            )
            file = None  # the thread keeps them
            while outcome.status == "needs_input":
                outcome = _answer_in_place(loaded, outcome)
            report(loaded, outcome, as_json=False, out=out)
    except (EOFError, KeyboardInterrupt):
        print(file=sys.stderr)


def _show_what_is_open(team: "Team", thread: str, user: str | None) -> None:
    """The first line would answer it, so the person must know."""
    from retinue.core.identity import Identity
    from retinue.core.threads import wait_for
    from retinue.storage.stored_runs import thread_of

    for last in wait_for(thread_of(team._runner.store, Identity(None, user), thread))[-1:]:
        for question in team.get(last.id).questions:
            if not question.explicit:
                _ask(team, question)


def _answer_in_place(team: "Team", waiting: "Run") -> "Run":
    from retinue.cli.report import watch
    from retinue.engine.next_request import in_plain_words

    question, wording = waiting.questions[0], team._runner.roster.settings.wording
    _ask(team, question)
    try:
        if (words := _read("you> ")) in _LEAVING:
            raise EOFError
        answer = words if question.explicit else in_plain_words(question, words, login(), wording)
        # By the run's id, since the thread may by now have a later run with a question of its own.
        return watch(team, waiting.id, team.resume, waiting.id, {question.id: answer}, by=login())
    except InputError as error:
        print(plain(str(error)), file=sys.stderr)
        return team.get(waiting.id)  # someone else may have answered it


def _ask(team: "Team", question: "Question") -> None:
    hint = ""
    if question.kind == "approval":
        hint = team._runner.roster.settings.wording.yes_or_no
        _drop_what_was_typed_ahead()
    print(plain(f"{question.agent}: {question.text} {hint}".strip()), flush=True)


def _drop_what_was_typed_ahead() -> None:
    """An "ok" that was typed while the team worked must not approve what nobody has yet seen."""
    if sys.stdin.isatty():
        with suppress(ImportError):  # Windows has no termios
            import termios

            termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _read(prompt: str) -> str:
    while True:
        print(prompt, end="", file=sys.stderr, flush=True)
        if line := input().strip():
            return line


def _answers(given: list[str], open_ones: list["Question"]) -> Any:
    """An answer splits at "=" only after an open question's id, so that "x=1" can be one."""
    answers: dict[str, str] = {}
    for text in given:
        id, equals, answer = text.partition("=")
        if not (equals and id in [question.id for question in open_ones]):
            if len(given) == 1:
                return text
            ids = ", ".join(question.id for question in open_ones) or "none"
            raise InputError(f"Give each of several answers as QUESTION_ID=TEXT. Open: {ids}.")
        if answers.setdefault(id, answer) != answer:
            raise InputError(f"{id} is answered twice. Give it one answer.")
    return answers or None
