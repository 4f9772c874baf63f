"""How a run and a team draw themselves in a notebook: plain HTML, with no script."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

from retinue.core.text import clip, count, one_line

if TYPE_CHECKING:
    from retinue.core.run import Run, Task

_COLOURS = {
    "done": "#2f9e5b",
    "running": "#3b82f6",
    "needs_input": "#d08700",
    "partial": "#d08700",
    "failed": "#e5484d",
    "stopped": "#e5484d",
}
_BOX = "border:1px solid #8885;border-radius:8px;padding:10px 14px"
_FAINT = "opacity:.65"
_MOST_SHOWN = 60


def run_card(run: "Run") -> str:
    usage = run.usage
    facts = [
        run.id,
        count(usage.model_calls, "model call"),
        count(usage.input_tokens + usage.output_tokens, "token"),
    ]
    if run.route:
        facts.append(f"to {run.route.agent} by {run.route.by}")
    texts = [
        run.answer,
        None if run.status == "partial" else run.reason,
        *(f"{q.agent} asks ({q.id}): {q.text}" for q in run.questions),
    ]
    below: dict[str | None, list[Task]] = {}
    for task in run.tasks:
        below.setdefault(task.parent, []).append(task)
    rows = list(_task_rows(below, None, 0))
    if len(rows) > _MOST_SHOWN:
        rows[_MOST_SHOWN:] = [_faint(f"and {count(len(rows) - _MOST_SHOWN, 'more task')}")]
    said = (
        f'<div style="white-space:pre-wrap;margin:8px 0">{escape(clip(t, 20_000))}</div>'
        for t in texts
        if t
    )
    return _card(f"{_status(run.status)} {_faint(' · '.join(facts))}", *said, *rows)


def team_card(members: Sequence[tuple[str, str, Sequence[str]]]) -> str:
    """Each member is a name, a description and its tools."""
    boxes = [
        f'<div style="{_BOX};flex:1 1 160px"><b>{escape(name)}</b>'
        f"<div>{escape(one_line(about, 200))}</div>"
        f"<div>{_faint(', '.join(tools))}</div></div>"
        for name, about, tools in members[:_MOST_SHOWN]
    ]
    size = _faint(count(len(members), "agent"))
    top = f'<div style="text-align:center"><b>supervisor</b> {size}<br>│</div>'
    below = "display:flex;flex-wrap:wrap;gap:8px;border-top:1px solid #8885;padding-top:10px"
    return _card(top, f'<div style="{below}">', *boxes, "</div>")


def _task_rows(
    below: dict[str | None, list["Task"]], parent: str | None, depth: int
) -> Iterable[str]:
    for task in below.get(parent, ()):
        detail = one_line(task.error or (task.brief if parent else ""), 100)
        yield (
            f'<div style="margin-left:{20 * depth}px">{_status(task.status)} '
            f"{escape(task.agent)} {_faint(f'[{task.id}] {detail}')}</div>"
        )
        yield from _task_rows(below, task.id, depth + 1)


def _card(*parts: str) -> str:
    # The classes keep Jupyter from reading $...$ as mathematics.
    about = f'class="tex2jax_ignore mathjax_ignore" style="{_BOX};line-height:1.6"'
    return f"<div {about}>{''.join(parts)}</div>"


def _status(status: str) -> str:
    return f'<b style="color:{_COLOURS.get(status, "#888")}">● {status}</b>'


def _faint(text: str) -> str:
    return f'<span style="{_FAINT}">{escape(text)}</span>'
