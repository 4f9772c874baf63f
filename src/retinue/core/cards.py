"""What a run and a team draw themselves with in a notebook: plain HTML, with no script.

A git host strips the styles, so nothing may depend on them to be read.
"""

from collections.abc import Sequence
from html import escape

from retinue.core.text import count, one_line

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
MOST_SHOWN = 60


def team_card(members: Sequence[tuple[str, str, Sequence[str]]]) -> str:
    """Draw a team from each member's name, description and tools."""
    boxes = [
        f'<div style="{_BOX};flex:1 1 160px"><b>{escape(name)}</b>'
        f"<div>{escape(one_line(about, 200))}</div>"
        f"<div>{faint(', '.join(tools))}</div></div>"
        for name, about, tools in members[:MOST_SHOWN]
    ]
    size = faint(count(len(members), "agent"))
    top = f'<div style="text-align:center"><b>supervisor</b> {size}<br>│</div>'
    below = "display:flex;flex-wrap:wrap;gap:8px;border-top:1px solid #8885;padding-top:10px"
    return card(top, f'<div style="{below}">', *boxes, "</div>")


def card(*parts: str) -> str:
    # The classes keep Jupyter from reading $...$ as mathematics.
    about = f'class="tex2jax_ignore mathjax_ignore" style="{_BOX};line-height:1.6"'
    return f"<div {about}>{''.join(parts)}</div>"


def status_mark(status: str) -> str:
    return f'<b style="color:{_COLOURS.get(status, "#888")}">● {status}</b>'


def lines(text: str) -> str:
    return escape(text).replace("\n", "<br>")


def faint(text: str) -> str:
    return f'<span style="{_FAINT}">{escape(text)}</span>'
