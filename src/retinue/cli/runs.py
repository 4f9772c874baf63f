"""`retinue run`, `resume` and `chat`."""

import sys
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
    result_type: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="The type that the answer must have.")
    ] = None,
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


def _answer_in_place(team: "Team", waiting: "Run") -> "Run":
    from retinue.cli.report import watch

    question = waiting.questions[0]
    hint = team._runner.roster.settings.wording.yes_or_no if question.kind == "approval" else ""
    print(plain(f"{question.agent}: {question.text} {hint}".strip()), flush=True)
    try:
        if (answer := _read("you> ")) in _LEAVING:
            raise EOFError
        if question.explicit:
            given = {question.id: answer}
            return watch(team, waiting.id, team.resume, waiting.id, given, by=login())
        where = {"thread": waiting.thread, "user": waiting.user}
        return watch(team, waiting.id, team.run, f"{question.id}: {answer}", **where)
    except InputError as error:
        print(plain(str(error)), file=sys.stderr)
        return waiting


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
