"""`retinue init` gives a project. `scripts/installs.py` also installs it."""

import subprocess
import sys
import tomllib

from packaging.requirements import Requirement

from retinue.cli.project import init


def test_the_project_passes_its_own_tests_and_commits_no_key_or_run(tmp_path):
    init(project := tmp_path / "My Desk")

    def run(*command):
        return subprocess.check_output(command, cwd=project, text=True)

    assert "2 passed" in run(sys.executable, "-m", "pytest", "-q")
    assert ".venv/bin/retinue run" in run("make", "--dry-run", "run")
    about = tomllib.loads((project / "pyproject.toml").read_text())["project"]
    needed = Requirement(*about["dependencies"])
    assert (about["name"], needed.extras) == ("my-desk", {"local", "routing"}) and needed.url

    (project / ".env").touch()
    (project / ".retinue").mkdir()
    (project / ".retinue/runs.sqlite").touch()
    run("git", "init", "--quiet")
    assert " ".join(run("git", "status", "--porcelain").split()[1::2]) == (
        ".env.example .gitignore Makefile README.md agents/ cases.yaml graph/ langgraph.json "
        "pyproject.toml tests/ tools/"
    )


def test_a_folders_own_project_files_are_kept(tmp_path, capsys):
    (tmp_path / "pyproject.toml").write_text("# mine")
    init(tmp_path)
    said = capsys.readouterr()
    assert (tmp_path / "pyproject.toml").read_text() == "# mine" and "make" not in said.out.split()
    assert "Add this to your dependencies: retinue[local,routing] @ " in said.err
