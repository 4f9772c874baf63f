"""Install the committed Retinue outside the checkout, as a user would, and run the main job.

Each install begins with no extra. It starts a project, adds an extra with the command that
Retinue prints, and has the project check five trades on the tests' model server.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from provider import Provider  # noqa: E402

from retinue.testing import call  # noqa: E402

SOURCES = ("wheel", "git", "folder", "editable")
REQUEST = "Check my last five trades for compliance"
FACTS = ("T29", "restricted", "T30", "wash sale")
UV = Path(sys.executable).with_name("uv")


class Failed(Exception):
    """A step did not do what a user would expect."""


def run(*command: object, cwd: Path, status: int = 0, **settings: str) -> str:
    """Run it with none of the developer's keys or paths, and return all that it prints."""
    own = ("OPENAI_", "RETINUE_MODEL", "RETINUE_STORE", "RETINUE_HOME", "PYTHONPATH", "VIRTUAL_ENV")
    environment = {name: text for name, text in os.environ.items() if not name.startswith(own)}
    environment |= {"LANGSMITH_TRACING": "false", "HF_HUB_DISABLE_TELEMETRY": "1", **settings}
    environment["PATH"] += os.pathsep + str(UV.parent)
    words = [*map(str, command)]
    done = subprocess.run(
        words, cwd=cwd, env=environment, capture_output=True, text=True, timeout=1800
    )
    said = done.stdout + done.stderr
    if done.returncode != status or "Traceback" in said or "Warning:" in said:
        raise Failed(f"{' '.join(words)} gave status {done.returncode}:\n{said[-3000:]}")
    return said


def install(python: str, installer: str, wanted: list[object], home: Path) -> Path:
    """Returns the new environment's folder of programs."""
    programs = home / "env" / "bin"
    if installer == "pip":
        run(python, "-m", "venv", "env", cwd=home)
        run(programs / "pip", "install", "--quiet", *wanted, cwd=home)
    else:
        run(UV, "venv", "--python", python, "env", cwd=home)
        run(UV, "pip", "install", "--python", programs / "python", *wanted, cwd=home)
    return programs


def check_files(programs: Path, clone: Path) -> None:
    """The console, the trace page and the templates are no Python, so a build could lose them."""
    where = run(programs / "python", "-c", "import retinue; print(*retinue.__path__)", cwd=programs)
    names = run("git", "ls-files", cwd=clone / "src" / "retinue").splitlines()
    if lost := [name for name in names if not Path(where.strip(), name).is_file()]:
        raise Failed(f"The installed package lacks {', '.join(lost)}.")


def add_an_extra(programs: Path, project: Path) -> None:
    trying = (programs / "retinue", "check", "--file-only", "--team", "with-mcp.yaml")
    (project / "with-mcp.yaml").write_text(
        "mcp: {m: {command: m}}\nagents: [{name: a, description: b, tools: 'mcp:m'}]"
    )
    refusal = run(*trying, cwd=project, status=2)
    run("sh", "-c", refusal.partition("Install it with: ")[2].splitlines()[0], cwd=project)
    run(*trying, cwd=project)


def check_answer(answer: str) -> None:
    if lacking := [fact for fact in FACTS if fact.lower() not in answer.lower()]:
        raise Failed(f"The answer lacks {', '.join(lacking)}:\n{answer}")


def try_install(programs: Path, home: Path, *, make: bool, embedded: bool) -> None:
    retinue, project = programs / "retinue", home / "my desk"
    run(retinue, "init", project, cwd=home)
    add_an_extra(programs, project)
    with Provider() as server:
        model = {
            "OPENAI_BASE_URL": server.url,
            "OPENAI_API_KEY": server.key,
            "RETINUE_MODEL": "openai:test-model",
        }
        server.script = lambda _: "OK"
        run(retinue, "check", cwd=project, **model)
        server.script = {"auditor": [call("check_compliance", last=5), lambda asked: asked.last]}
        check_answer(run(retinue, "run", "--id", "r", REQUEST, cwd=project, **model))
    run(retinue, "trace", "r", "--html", "trace.html", cwd=project)
    if make or embedded:
        run("make", "test", f"PYTHON={programs / 'python'}", cwd=project)
    if embedded:
        check_answer(run("make", "run", cwd=project))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", nargs="+", default=[sys.executable], metavar="PATH")
    parser.add_argument("--source", nargs="+", default=SOURCES[:2], choices=SOURCES)
    parser.add_argument("--installer", nargs="+", default=["pip"], choices=["pip", "uv"])
    parser.add_argument("--make", action="store_true", help="also run the project's `make test`")
    parser.add_argument(
        "--embedded",
        action="store_true",
        help="also run that and `make run`, with no key (a 6 GB download)",
    )
    options, failures = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as temporary:
        top = Path(temporary)
        run("git", "clone", "--quiet", ROOT, clone := top / "retinue", cwd=top)
        run(UV, "build", "--out-dir", top, clone, cwd=top)  # the wheel is built from the sdist
        sources: dict[str, list[object]] = {
            "wheel": [*top.glob("*.whl")],
            "git": [f"git+{clone.as_uri()}"],
            "folder": [clone],
            "editable": ["-e", clone],
        }
        for python, installer, source in itertools.product(
            options.python, options.installer, options.source
        ):
            began, outcome = time.monotonic(), "ok"
            with tempfile.TemporaryDirectory(dir=top) as home:
                try:
                    programs = install(python, installer, sources[source], Path(home))
                    check_files(programs, clone)
                    try_install(programs, Path(home), make=options.make, embedded=options.embedded)
                except Failed as failure:
                    failures, outcome = failures + 1, f"FAILED: {failure}"
            version, seconds = run(python, "--version", cwd=top).strip(), time.monotonic() - began
            print(f"{version}, {source}, {installer}, {seconds:.0f} s: {outcome}", flush=True)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
