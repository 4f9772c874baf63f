"""Drawing with matplotlib's objects, which need no display and change no global setting."""

import io
import math
import re
import textwrap
import threading
from datetime import datetime
from typing import Any

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

from retinue.core.text import one_line
from retinue.toolkit.chart.plot import Plot
from retinue.toolkit.sql.figures import written

_COLOURS = """#3b6fb6 #e8893a #3f9b6e #c9504d #8669b8 #4aa8bd
    #c9a227 #d67fb1 #8c6d5a #9bbb59 #7f8b99 #24456e""".split()
_INK, _GRID = "#333333", "#e4e4e4"
_TICKS = 12
# matplotlib shares its fonts between figures.
_drawing = threading.Lock()


def draw(plot: Plot) -> tuple[bytes, bool]:
    """The PNG, and whether the font has every character of its text."""
    with _drawing:
        figure = Figure((9, 5.2), dpi=130, layout=ConstrainedLayoutEngine(w_pad=0.15, h_pad=0.12))
        axes = figure.add_subplot()
        {"bar": _bars, "pie": _pie}.get(plot.kind, _points)(axes, plot)
        title = _plain(textwrap.fill(one_line(plot.title, 140), 70))
        figure.suptitle(title, x=0.015, ha="left", size=14, weight="bold", color=_INK)
        if len(plot.series) > 1:
            names = [_heading(name) for name, _ in plot.series]
            marks: list[Any] = list(axes.containers or axes.lines)
            figure.legend(marks, names, loc="outside lower center", ncols=4, frameon=False)
        picture = io.BytesIO()
        figure.savefig(picture, format="png")
        known = get_font(findfont(FontProperties())).get_charmap()
        return picture.getvalue(), all(
            ord(c) in known for c in "".join([*title.split(), *plot.labels])
        )


def _bars(axes: Axes, plot: Plot) -> None:
    count, width = len(plot.labels), 0.8 / len(plot.series)
    # Long names read best beside their bars; time reads best from left to right.
    timed = bool(plot.positions or _dates(plot.labels))
    sideways = not timed and count * max(map(len, plot.labels)) > 70
    for number, (_, values) in enumerate(plot.series):
        places = [place - 0.4 + (number + 0.5) * width for place in range(count)]
        bars = (axes.barh if sideways else axes.bar)(places, values, width, color=_COLOURS[number])
        if count * len(plot.series) <= (60 if sideways else 14):
            axes.bar_label(bars, _figures(values), padding=3, size=9, color=_INK)
    _frame(axes, plot, sideways)
    if sideways:
        axes.set_yticks(range(count), [_label(label) for label in plot.labels])
        axes.set_ylim(count - 0.4, -0.6)
        axes.margins(x=0.1)
        height = 1.4 + count * (0.14 + 0.12 * len(plot.series))
        axes.get_figure(root=True).set_figheight(min(max(height, 4), 20))  # type: ignore[union-attr]
    else:
        _name_ticks(axes, plot.labels)


def _points(axes: Axes, plot: Plot) -> None:
    dates = None if plot.positions else _dates(plot.labels)
    places: list[Any] = plot.positions or dates or list(range(len(plot.labels)))
    order = sorted(range(len(places)), key=places.__getitem__)
    style: dict[str, Any] = {"linewidth": 2, "marker": "o" if len(places) <= 40 else ""}
    if plot.kind == "scatter":
        style = {"linestyle": "", "marker": "o", "alpha": 0.7}
    for (_, values), colour in zip(plot.series, _COLOURS, strict=False):
        x, y = [places[n] for n in order], [values[n] for n in order]
        axes.plot(x, y, color=colour, markersize=5, **style)
    _frame(axes, plot, sideways=False)
    if dates:
        locator = AutoDateLocator()  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif plot.positions:
        axes.xaxis.set_major_locator(MaxNLocator(integer=all(x.is_integer() for x in places)))
        axes.xaxis.set_major_formatter(lambda x, _: written(x, "," if x >= 10_000 else ""))
    else:
        _name_ticks(axes, plot.labels)


def _pie(axes: Axes, plot: Plot) -> None:
    ((_, values),) = plot.series
    slices = axes.pie(
        values,
        colors=_COLOURS,
        startangle=90,
        counterclock=False,
        wedgeprops={"edgecolor": "white"},
    )
    # In a legend, where the names of thin slices cannot collide.
    names = [
        f"{_label(label)}: {figure} ({value / sum(values):.1%})"
        for label, value, figure in zip(plot.labels, values, _figures(values), strict=True)
    ]
    axes.legend(slices[0], names, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def _frame(axes: Axes, plot: Plot, sideways: bool) -> None:
    across, along = (axes.yaxis, axes.xaxis) if sideways else (axes.xaxis, axes.yaxis)
    along.grid(color=_GRID)
    along.set_major_formatter(lambda value, _: written(value, ","))
    if all(value.is_integer() for _, values in plot.series for value in values):
        along.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    if len(plot.series) == 1:
        along.set_label_text(_heading(plot.series[0][0]), color=_INK)
    if not sideways:
        across.set_label_text(_heading(plot.x_name), color=_INK)
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "bottom" if sideways else "left"]].set_visible(False)
    axes.spines[:].set_color("#999999")
    axes.tick_params(length=0, pad=6, colors=_INK)


def _name_ticks(axes: Axes, labels: list[str]) -> None:
    places = range(0, len(labels), math.ceil(len(labels) / (2 * _TICKS)))
    crowded = len(places) * max(map(len, labels)) > 80
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(places, [_label(labels[n]) for n in places], **(slant if crowded else {}))


def _dates(labels: list[str]) -> list[datetime] | None:
    if not all(re.match(r"[12]\d{3}-\d\d", label) for label in labels):
        return None
    try:
        days = [label if len(label) > 7 else f"{label}-01" for label in labels]
        return [datetime.fromisoformat(day).replace(tzinfo=None) for day in days]
    except ValueError:
        return None


def _figures(values: list[float]) -> list[str]:
    present = [value for value in values if not math.isnan(value)]
    shape = ",.0f" if all(v.is_integer() for v in present) else ",.2f"
    if all(abs(value) < 1 for value in present):
        shape = ".3g"
    return ["" if math.isnan(value) else format(value, shape) for value in values]


def _heading(name: str) -> str:
    """`SUM(orders.net_price)` is "Sum of net price"."""
    name = re.sub(r"(?i)^count\((?:distinct )?(?:\*|\S*id)\)$|^count_star\(\)$", "count", name)
    name = re.sub(r"^strftime\(.*", "date", re.sub(r'\b[^\W\d]\w*\.(?=[^\W\d]|")|"', "", name))
    name = re.sub(
        r"(?i)^(sum|count|min|max|avg)\((.*)\)$", lambda f: f"{f[1].lower()} of {f[2]}", name
    )
    words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|_", " ", name).strip()
    return _plain(one_line(words[:1].upper() + words[1:], 50))


def _label(text: str) -> str:
    return _plain(one_line(text, 36))


def _plain(text: str) -> str:
    """Between two dollar signs, matplotlib would read a formula."""
    return text.replace("$", r"\$")
