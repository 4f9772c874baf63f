"""Coverage-guided fuzzing of Retinue's own parsers. Needs `pip install atheris`.

    python benchmarks/fuzz.py PARSER [SECONDS]

A parser may refuse its input with its own kind of error. Any other error, or 10 s on one input,
ends the run and saves that input in the current folder.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import atheris

with atheris.instrument_imports(include=["retinue", "json_repair"]):
    import json_repair  # noqa: F401

    from retinue import ConfigError, Team
    from retinue.core.units import parse_duration, parse_rate
    from retinue.models.repair import calls_in_text, read_arguments
    from retinue.toolkit.tables.duckdb_setup import connect
    from retinue.toolkit.tables.grid import UnreadableTable
    from retinue.toolkit.tables.header import find_header
    from retinue.toolkit.tables.reading import read_grids
    from retinue.toolkit.tables.storing import store

TEAM = b"""
model: [{model: "openai:m", rate: 5/min, price: [1, 2]}]
supervisor: {instructions: Be kind, approve: delegate}
orchestration: {max_agents: 3, timeout: 30s, retry_policy: none}
limits: {turns: 25, cost: 0.5, deadline: 1h}
routing: {margin: 0.3, learn: yes}
context: {intent: {write: all, reducer: append}}
mcp: {shop: {command: run, args: [a], env: {A: b}}}
agents:
  - &base {name: a, description: x, tools: [sql, "shop:refund", mcp:shop], keywords: [no, 404]}
  - <<: *base
    name: b
    approve: [{refund: order > 5}]
    patterns: ['INV-\\d+']
    examples: [Hello]
    delegates_to: all
    writes: docs/
    pool: p
"""
TABLES = [
    b"Sales\r\n\r\ncode;day;sum\r\n007;01.02.2024;1.234,50 \x80\r\nTotal;;1.234,50\r\n",
    b'a,b,c\n"x, y",2024-01-02 10:00,(1.5%)\nz,1 Feb 2024,$3\n',
    "sep=\t\nn\tm\n1\t2e3\n".encode("utf-16"),
    b'{"a": 1, "b": {"c": [2]}}\n{"a": null}\n',
]


def refund(order: int) -> None: ...


def team_file(data, scratch):
    (scratch / "team.yaml").write_bytes(data)
    # A team file names code to run, and random names must not be imported.
    with (
        patch("retinue.teamfile.load_reference", return_value=refund),
        contextlib.suppress(ConfigError),
    ):
        Team.from_file(scratch / "team.yaml")


def tool_calls(data, _):
    text = data.decode(errors="surrogateescape")
    for written in [text, *(call["args"] for call in calls_in_text(text, ["refund"]))]:
        try:
            arguments = read_arguments(written)
        except ValueError:
            continue
        assert isinstance(arguments, dict) and json.dumps(arguments, ensure_ascii=False).encode()


def durations(data, _):
    text = data.decode(errors="replace")
    with contextlib.suppress(ValueError):
        assert 0 < parse_duration(text) < float("inf")
    with contextlib.suppress(ValueError):
        assert min(parse_rate(text)) > 0


def tables(data, scratch):
    (scratch / "table.csv").write_bytes(data)
    with contextlib.suppress(UnreadableTable), connect() as connection:
        for number, grid in enumerate(read_grids(scratch / "table.csv", "table.csv", 1)):
            store(connection, f"t{number}", grid, scratch / "staged.csv")


def layouts(data, scratch):
    """The part of `tables` that needs no DuckDB, and so gets through far more inputs."""
    (scratch / "table.csv").write_bytes(data)
    with contextlib.suppress(UnreadableTable):
        for grid in read_grids(scratch / "table.csv", "table.csv", 1):
            find_header(grid)


PARSERS = {
    "tables": (tables, TABLES),
    "layouts": (layouts, TABLES),
    "team-file": (team_file, [TEAM]),
    "tool-calls": (
        tool_calls,
        [
            b"{'a': [1, {b: 2,}]}",
            b'"{\\"a\\": 1}"',
            b'<tool_call>{"name": "refund", "arguments": {}}</tool_call>',
        ],
    ),
    "durations": (durations, [b"1h 30.5m", b"2 minutes", b"60 per 10s"]),
}

if __name__ == "__main__":
    parse, samples = PARSERS[sys.argv[1]]
    seconds = sys.argv[2] if sys.argv[2:] else 600
    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as scratch:
        for number, sample in enumerate(samples):
            Path(corpus, str(number)).write_bytes(sample)
        options = [sys.argv[0], corpus, f"-max_total_time={seconds}", "-timeout=10", "-seed=1"]
        atheris.Setup(options, lambda data: parse(data, Path(scratch)))
        atheris.Fuzz()
