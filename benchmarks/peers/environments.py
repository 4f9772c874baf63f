"""A virtual environment for each contender, and the settings that its process sees."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from retinue.core.cache import cache_folder

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]

_NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "ANONYMIZED_TELEMETRY": "false",
    "OTEL_SDK_DISABLED": "true",
}


def programs(name: str) -> Path:
    """The folder of an environment's programs. It is installed on first use."""
    folder = cache_folder() / "peers" / f"{name}-{sys.implementation.cache_tag}"
    packages, stamp = _packages(name), folder / "installed.txt"
    wanted = "\n".join(packages)
    if name == "retinue":
        wanted += "".join((CHECKOUT / f).read_text() for f in ("pyproject.toml", "constraints.txt"))
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {name} in {folder}", file=sys.stderr)
        _install(folder, packages)
        stamp.write_text(wanted)
    return folder / "bin"


def settings(folder: Path, url: str) -> dict[str, str]:
    """None of the developer's keys, proxies or dotfiles get through."""
    return _NO_TELEMETRY | {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "PYTHONPATH": str(HERE),
        "PYTHONUTF8": "1",
        "OPENAI_BASE_URL": url,
        "OPENAI_API_KEY": "unused",
    }


def _packages(name: str) -> list[str]:
    if name == "retinue":  # as a user has it: LangChain imports more where it finds the extras
        return ["--constraint", str(CHECKOUT / "constraints.txt"), "--editable", str(CHECKOUT)]
    return tomllib.loads((HERE / "versions.toml").read_text())[name]


def _install(folder: Path, packages: list[str]) -> None:
    python = folder / "bin" / "python"
    if uv := shutil.which("uv"):
        create = [uv, "venv", "--quiet", "--python", sys.executable, folder]
        install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python]
    else:
        create = [sys.executable, "-m", "venv", folder]
        install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run(create, check=True)
    subprocess.run([*install, *packages], check=True)
