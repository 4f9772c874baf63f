"""The commands that show, measure and teach routing."""

import typer

examples_app = typer.Typer(help="Review the examples that a team has learned.")


def route() -> None:
    """Say where each line of input would go, without calling a chat model."""


def evaluate() -> None:
    """Measure routing on a file of labelled requests."""
