"""CPython in bubblewrap: its own files, processes and network, and nothing of the user's."""

import os
import secrets
import shutil
import site
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from retinue.toolkit.python.environment import Environment
from retinue.toolkit.python.process import DRIVER, Process, spawn
from retinue.toolkit.python.seccomp import system_call_filter

# Not all of /usr: containers often keep the project in /usr/src.
_SYSTEM = [
    *(f"{top}/{name}" for top in ("", "/usr", "/usr/local") for name in ("bin", "lib", "lib64")),
    *(f"/usr/share/{name}" for name in ("fonts", "zoneinfo")),
    *(f"/etc/{name}" for name in ("alternatives", "fonts", "ld.so.cache")),
]
_DRIVER_INSIDE = Path("/driver.py")
_SHARED_MEMORY = 16 << 20
_MOST_INODES = 100_000
_SPARE_USERS = range(0x7000_0000, 0x7FFE_0000)


class Bubblewrap(Process):
    def launch(
        self, setup: dict[str, Any], given_bytes: int, printed: int
    ) -> subprocess.Popen[bytes]:
        if not (program := shutil.which("bwrap")):
            raise FileNotFoundError("bwrap is not installed")
        setup |= {"folder": "/tmp/workspace", "show": ["/proc"]}
        if _is_the_machines_root():
            # The kernel exempts root from the process limit, even inside a user namespace.
            setup["user"] = secrets.choice(_SPARE_USERS)
            setup["limits"]["RLIMIT_NPROC"] = self.limits.processes
            rights = ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        else:
            setup["limits"]["RLIMIT_NPROC"] = self.limits.processes + 1  # bubblewrap's own
            rights = ["--unshare-user"]
        with system_call_filter() as rules:
            command = [
                *(program, "--die-with-parent", "--new-session", "--cap-drop", "ALL", *rights),
                *(f"--unshare-{kind}" for kind in ("pid", "net", "ipc", "uts", "cgroup-try")),
                *("--hostname", "sandbox", "--seccomp", str(rules), "--chdir", "/"),
                *_mounts(self.environment, self.limits.disk + given_bytes),
                "--",
            ]
            environment = {"HOME": "/tmp", "USER": "agent", "PYTHONUSERBASE": site.getuserbase()}
            return spawn(
                command,
                self.environment.executable,
                _DRIVER_INSIDE,
                setup,
                printed,
                environment,
                (rules,),
            )

    def excess(self) -> str | None:
        """The kernel limits each process's memory; this limits their sum."""
        if not self.shown:
            return None
        folder, proc = self.shown
        space = os.fstatvfs(folder)
        if space.f_files - space.f_ffree > _MOST_INODES:  # empty files cost memory but no space
            return f"The code was stopped at the limit of {_MOST_INODES:,} files."
        processes = [name for name in os.listdir(proc) if name.isdigit()]  # noqa: PTH208
        most = self.limits.memory
        # The first figure is cheap, but counts what forks share once for each of them.
        if all(sum(_memory(proc, name, exact) for name in processes) > most for exact in (0, 1)):
            return f"The code was stopped at the memory limit of {most / 1e6:,.0f} MB."
        return None


def _memory(proc: int, process: str, exact: int) -> int:
    sources = [("smaps_rollup", b"\nPss:")] * exact + [("status", b"\nVmRSS:")]
    for name, label in sources:
        with (
            suppress(OSError, IndexError),
            os.fdopen(os.open(f"{process}/{name}", os.O_RDONLY, dir_fd=proc), "rb") as file,
        ):
            return int(file.read().partition(label)[2].split()[0]) * 1024
    return 0


def _is_the_machines_root() -> bool:
    """Root in a rootless container is an ordinary user to the kernel."""
    if os.geteuid() != 0:
        return False
    with suppress(FileNotFoundError):
        return Path("/proc/self/uid_map").read_text().split()[:2] == ["0", "0"]
    return True


def _mounts(environment: Environment, room: int) -> list[str]:
    mounts = [
        *("--proc", "/proc", "--dev", "/dev"),
        *("--perms", "1777", "--size", str(_SHARED_MEMORY), "--tmpfs", "/dev/shm"),
        # One file system holds the workspace and /tmp, so one size bounds them both.
        *("--perms", "1777", "--size", str(room), "--tmpfs", "/tmp"),
        *("--ro-bind", str(DRIVER), str(_DRIVER_INSIDE)),
    ]
    parts = environment.parts()
    shown = _outermost([*map(Path, _SYSTEM), *parts])
    for path in shown:
        mounts += _show(path)
    hidden = _outermost([p for p in _private(parts) if any(s in p.parents for s in shown)])
    for path in hidden:
        mounts += ["--tmpfs", str(path)]
    for path in _outermost([p for p in parts if any(h in p.parents for h in hidden)]):
        mounts += _show(path)
    for link in environment.links():
        covered = any(map(link.is_relative_to, shown)) and not any(map(link.is_relative_to, hidden))
        if not (covered or any(map(link.is_relative_to, filter(Path.exists, parts)))):
            executable = str(environment.executable.resolve())
            mounts += ["--dir", str(link.parent), "--symlink", executable, str(link)]
    if (scripts := environment.prefix / "bin") in parts:
        for script in scripts.glob("*[aA]ctivate*"):  # people export their keys in these
            mounts += [] if script.is_symlink() else ["--ro-bind", os.devnull, str(script)]
    for path in [*hidden, Path("/dev"), Path("/")]:
        mounts += ["--remount-ro", str(path)]
    return mounts


def _show(path: Path) -> list[str]:
    # Left to itself, bubblewrap may make parents that only its own user can enter.
    return ["--dir", str(path.parent), "--ro-bind", str(path), str(path)]


def _private(parts: list[Path]) -> list[Path]:
    """What must stay out of sight even if it lies in a folder of the system."""
    folders = [Path.cwd(), Path.home(), Path(os.environ.get("RETINUE_HOME", "."))]
    return [path for folder in folders if (path := folder.resolve()) not in parts]


def _outermost(paths: list[Path]) -> list[Path]:
    existing = {path for path in paths if path.exists()}
    return sorted(path for path in existing if existing.isdisjoint(path.parents))
