"""How long big tables take to load for `sql`, beside DuckDB's own reader, and to read for a map.

    python benchmarks/tables.py

Each measurement is the best of three, each in a process of its own.
"""

import random
import resource
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

ROWS = 1_000_000


def sales(rows, line):
    chance, regions = random.Random(0), ["North", "South", "East", "West", "Central"]
    yield line.split("{")[1][-1].join(["id", "region", "day", "amount"]) + "\n"
    for number in range(rows):
        day = date(2020, 1, 1) + timedelta(days=chance.randrange(1500))
        yield line.format(
            number, chance.choice(regions), day, *divmod(chance.randrange(10**6), 100)
        )


def write_files(folder):
    plain = "{},{},{},{}.{:02}\n"
    files = {
        "plain.csv": sales(ROWS, plain),
        "german.csv": sales(ROWS, "{};{};{:%d.%m.%Y};{},{:02}\n"),
        "footnote.csv": [*sales(ROWS, plain), "\nSource: the shop\n"],
        "24-million-cells.csv": [",".join("1" * 24) + "\n"] * ROWS,
        "rows.csv": sales(ROWS // 10, plain),
    }
    for name, lines in files.items():
        with (folder / name).open("w") as file:
            file.writelines(lines)


def measure(reader, path):
    from retinue.toolkit.sql.loading import load
    from retinue.toolkit.tables.duckdb_setup import connect
    from retinue.toolkit.tables.rows import read_rows

    start, refusal = time.perf_counter(), ""
    if reader == "duckdb":
        with tempfile.TemporaryDirectory() as folder, connect(f"{folder}/own.db") as connection:
            connection.execute("CREATE TABLE t AS FROM read_csv(?)", [str(path)])
    elif reader == "map":
        read_rows(path)
    elif isinstance(loaded := load(path, path.suffix), str):
        refusal = f"refused: {loaded}"
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{time.perf_counter() - start:6.2f} s {megabytes:5} MB  {refusal}")


def run(*arguments):
    return subprocess.check_output([sys.executable, __file__, *arguments], text=True).rstrip()


def main():
    with tempfile.TemporaryDirectory() as folder:
        run("write", folder)  # elsewhere, since a child starts with its parent's peak memory
        for name, readers in [
            ("plain.csv", ["duckdb", "sql"]),
            ("german.csv", ["duckdb", "sql"]),
            ("footnote.csv", ["sql"]),
            ("24-million-cells.csv", ["sql"]),
            ("rows.csv", ["map"]),
        ]:
            path = Path(folder, name)
            for reader in readers:
                best = min(run(reader, path) for _ in range(3))
                print(f"{name:22} {path.stat().st_size / 1e6:3.0f} MB  {reader:7}{best}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case "write", folder:
            write_files(Path(folder))
        case reader, path:
            measure(reader, Path(path))
        case _:
            main()
