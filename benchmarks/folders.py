"""What a large folder costs to attach and work on, and whether a write costs more as it fills."""

import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

from retinue import Agent, Caller, Team
from retinue.testing import ScriptedModel, call

FILES = 5_000
REPEATS = 3


def source_file(number: int) -> str:
    """About 120 lines. One file in ten has a character outside ASCII."""
    author = "Zoë" if number % 10 == 0 else "Zoe"
    functions = (
        f'def step_{number}_{n}(value):\n    """Add {n} to it."""\n    return value + {n}\n\n'
        for n in range(30)
    )
    return f"# Written by {author}\n{''.join(functions)}"


def team_for(turns: list, tools: list, store: Path | None = None) -> Team:
    agent = Agent("coder", "Code", keywords="go", tools=tools)
    return Team([agent], model=ScriptedModel([*turns, "Done."]), store=store)


def seconds_of_calls(calls: list, folder: Path, store: Path) -> list[float]:
    """For attaching, and then for each call until the model has its result."""
    times = []

    def timed(turn):
        return lambda _: (times.append(time.perf_counter()), turn)[1]

    turns = [*map(timed, [*calls, call("list_files", folder="none")])]
    team = team_for(turns, ["search_files", "list_files", "read_file", "shell"], store)
    times.append(time.perf_counter())
    run = team.run("go", files=[folder])
    assert run.status == "done", run.reason
    return [end - start for start, end in pairwise(times)]


async def save(path: str, content: str, caller: Caller) -> None:
    """Write a file, as a user's tool does."""
    await caller.awrite_file(path, content)


def cpu_of_writes(tool: str, writes: int) -> float:
    calls = [call(tool, path=f"src/{n % 50}/{n}.py", content=f"x = {n}\n") for n in range(writes)]
    team, began = team_for([calls], ["write_file", save]), time.process_time()
    run = team.run("go")
    assert len(run.files) == writes, run.reason
    return time.process_time() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        repository = Path(folder, "repository")
        files = [repository / f"src/{n % 200}/module_{n}.py" for n in range(FILES)]
        for number, file in enumerate(files):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(source_file(number), "utf-8")
        (repository / ".gitignore").write_text("".join(f"*.x{n}\n" for n in range(100)))
        calls = {
            "the first search, for a text": call("search_files", text="step_4999_7("),
            "a search by pattern": call("search_files", pattern=r"def step_4\d99_7\("),
            "a list by glob": call("list_files", glob="**/module_*99.py"),
            "reading ten lines": call(
                "read_file", path="src/7/module_7.py", start_line=1, end_line=10
            ),
            "the first command": call("shell", command="true"),
            "a second command": call("shell", command="true"),
            "one that changes a file": call("shell", command="echo >> src/7/module_7.py"),
        }
        size = sum(file.stat().st_size for file in files)
        print(f"{FILES:,} source files of {size / 1e6:.0f} MB in all:")
        times = seconds_of_calls([*calls.values()], repository, Path(folder, "runs.sqlite"))
        for name, seconds in zip(
            ["attaching, until the first model call", *calls], times, strict=True
        ):
            print(f"  {name}: {seconds:.3f} s")
    for tool in ("write_file", "save"):
        # In turns and for equally long, since a machine's speed varies.
        pairs = [
            (mean(cpu_of_writes(tool, 200) for _ in range(10)), cpu_of_writes(tool, 2_000))
            for _ in range(REPEATS)
        ]
        few, many = map(median, zip(*pairs, strict=True))
        print(f"{tool}: {few:.2f} s of CPU for 200, {many:.2f} s for 2,000, {many / few:.1f} times")
