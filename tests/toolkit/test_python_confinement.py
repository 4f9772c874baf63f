"""What sandboxed code cannot reach, use up or leave behind."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from desk import desk
from test_python import TOOLS, everywhere, needs_bubblewrap, py, sandboxes, work, write

GONE = "variables and imports are gone"
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="processes are found in /proc")


@everywhere
def test_only_unconfined_code_reaches_files_secrets_and_the_network(sandbox, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    canaries = [tmp_path / ".env", tmp_path / "user/notes", tmp_path / "home/runs"]
    for canary in canaries:
        canary.parent.mkdir(exist_ok=True)
        canary.write_text("tweet")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        _, _, told = work(
            *(py(f"open({str(canary)!r}).read()") for canary in canaries),
            py(f"len(open({__file__!r}).read()) and 'tweet'"),
            py(f"f = open({str(canaries[0])!r}, 'w')\nf.write('changed')\nf.close()"),
            py(f"import socket\nsocket.create_connection({listener.getsockname()}).close()"),
            sandbox=sandbox,
        )
        listener.setblocking(False)
        connected = False
        with suppress(BlockingIOError), listener.accept()[0]:
            connected = True
    reached = [text == "'tweet'" for text in told[:4]]
    reached += [canaries[0].read_text() == "changed", connected]
    assert reached == [sandbox == "unconfined"] * 6


@needs_bubblewrap
@pytest.mark.parametrize("sandbox", ["bubblewrap", "unconfined"])
def test_no_code_inherits_the_environment_and_only_unconfined_code_sees_retinue(
    sandbox, monkeypatch
):
    monkeypatch.setenv("CANARY", "tweet")
    _, _, told = work(
        py("import os, sys; 'CANARY' in os.environ"),
        py(f"os.path.exists('/proc/{os.getpid()}/cwd/tests')"),
        py("bool(os.statvfs(os.__file__).f_flag & os.ST_RDONLY)"),
        sandbox=sandbox,
    )
    assert told == ["False", str(sandbox == "unconfined"), str(sandbox == "bubblewrap")]


@needs_bubblewrap
def test_a_project_inside_a_shown_folder_stays_hidden(tmp_path, monkeypatch):
    (tmp_path / "lib/app").mkdir(parents=True)
    for name in ("lib/shown", "lib/app/.env"):
        (tmp_path / name).write_text("tweet")
    monkeypatch.setattr("site.getsitepackages", lambda: [str(tmp_path / "lib")])
    monkeypatch.chdir(tmp_path / "lib/app")
    _, _, told = work(*(py(f"open('{tmp_path}/lib/{n}').read()") for n in ("shown", "app/.env")))
    assert told[0] == "'tweet'" and "FileNotFoundError" in told[1]


@needs_bubblewrap
def test_links_and_pipes_are_followed_neither_out_nor_in(tmp_path):
    (tmp_path / "canary").write_text("tweet")
    _, run, told = work(
        py(
            f"import os\nos.symlink('{tmp_path}/canary', 'file')\n"
            f"os.symlink('{tmp_path}', 'folder')\nos.mkfifo('pipe')"
        ),
        [write("file", "mine"), write("folder/canary", "mine")],
        py("open('file').read()"),
    )
    assert told[0] == "[Not saved, as only plain files are: file; folder; pipe]"
    assert told[2].startswith("'mine'\n[Not available to the code: folder/canary")
    assert [file.size for file in run.files] == [4, 4]
    assert (tmp_path / "canary").read_text() == "tweet"


@needs_bubblewrap
def test_a_file_that_keeps_turning_into_a_link_never_brings_back_its_target(tmp_path):
    (tmp_path / "canary").write_text("tweet")
    flicker = f"""import os
if not os.fork():
    while True:
        open('__pycache__/a', 'w').close(); os.rename('__pycache__/a', 'x')
        os.symlink('{tmp_path}/canary', '__pycache__/a'); os.rename('__pycache__/a', 'x')
"""
    team, run, _ = work(
        py("import os; os.mkdir('__pycache__')"), py(flicker), [py(f"{n}") for n in range(20)]
    )
    assert all(e.file.size == 0 for e in team.events(run.id) if hasattr(e, "file"))


@everywhere
def test_the_time_limit_restarts_the_session_and_keeps_output_and_files(sandbox):
    spin = "f = open('part', 'w')\nf.write('p')\nf.close()\nprint('started')\nwhile True: pass"
    _, _, told = work(py(spin), py("open('part').read() + f"), sandbox=sandbox, timeout=3)
    assert all(part in told[0] for part in ("Error", "started", "Wrote: part", "time limit", GONE))
    assert "NameError" in told[1]


@needs_bubblewrap
def test_a_crash_restarts_the_session():
    _, _, told = work(py("import os; os._exit(7)"), py("1"))
    assert "status 7" in told[0] and GONE in told[0] and told[1] == "1"


@everywhere
def test_memory_and_output_are_limited(sandbox):
    _, _, told = work(
        py("len('x' * 300_000_000)"),
        py("print('first', 'x' * 1_000_000, 'last')"),
        sandbox=sandbox,
        memory="100MB",
        output=200,
    )
    assert "MemoryError" in told[0]
    assert len(told[1]) < 300 and told[1].startswith("first") and told[1].endswith("last")


@needs_bubblewrap
def test_the_memory_limit_is_for_all_processes_together():
    hoard = "import os, time\nos.fork(); os.fork()\nheld = b'x' * 50_000_000\ntime.sleep(30)"
    _, _, told = work(py("import os; os.memfd_create('uncounted')"), py(hoard), memory="100MB")
    assert "OSError" in told[0]
    assert "memory limit of 100 MB" in told[1] and GONE in told[1]


@needs_bubblewrap
def test_processes_are_limited():
    many = "import subprocess\nstarted = []\nfor _ in range(20):\n    started.append(%s)"
    _, _, told = work(
        py(many % "subprocess.Popen(['sleep', '30'])"), py("len(started)"), processes=5
    )
    assert "BlockingIOError" in told[0] and told[1] == "4"


@sandboxes
def test_a_file_and_all_files_together_are_limited(sandbox):
    _, run, told = work(
        py("from pathlib import Path\nPath('big').write_text('x' * 1_500_000)"),
        py("for n in range(9): Path(f'part{n}').write_text('x' * 900_000)"),
        sandbox=sandbox,
        file_size="1MB",
        disk="3MB",
    )
    assert told[0].startswith("Error") and "OSError" in told[1]
    sizes = [file.size for file in run.files]
    assert max(sizes) <= 1_000_000 and sum(sizes) < 3_010_000


@needs_bubblewrap
def test_temporary_and_sparse_files_are_no_way_round_the_total():
    _, run, told = work(
        py("for n in range(9): open(f'sparse{n}', 'w').truncate(1_000_000)"),
        py("open('/tmp/a', 'w').write('x' * 4_000_000)"),
        *(py(f"open('{folder}/a', 'w')") for folder in ("", "/dev")),
        disk="3MB",
    )
    assert len(run.files) == 3 and "No space left" in told[1]
    assert all("Read-only" in text or "Permission" in text for text in told[2:])


def running():
    """Each live process's parent."""
    parents = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = file.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(file.parent.name)] = int(parent)
    return parents


def descendants(ancestor):
    parents, found = running(), {ancestor}
    while more := {child for child, parent in parents.items() if parent in found} - found:
        found |= more
    return found - {ancestor}


def until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("it never happened")


def with_a_child(sandbox):
    """In bubblewrap, even a child that leaves its process group."""
    detach = sandbox == "bubblewrap"
    code = f"import subprocess; subprocess.Popen(['sleep', '60'], start_new_session={detach})"
    return py("1" if sandbox == "monty" else code)


@needs_proc
@everywhere
@pytest.mark.parametrize("ending", ["answer", "cancel"])
async def test_no_process_outlives_its_run(sandbox, ending):
    others, started, busy = descendants(os.getpid()), set(), asyncio.Event()

    def next_turn(_):
        started.update(descendants(os.getpid()) - others)
        busy.set()
        return "Done." if ending == "answer" else py("while True: pass")

    script = {"billing": [with_a_child(sandbox), next_turn]}
    team, _ = desk(script, billing=TOOLS, python={"sandbox": sandbox})
    run = asyncio.create_task(team.arun("invoice"))
    await busy.wait()
    if ending == "cancel":
        await asyncio.sleep(0.2)
        run.cancel()
    await asyncio.gather(run, return_exceptions=True)
    assert len(started) >= 2
    await asyncio.to_thread(until, lambda: started.isdisjoint(running()))


@needs_proc
@everywhere
def test_no_process_outlives_a_killed_retinue(sandbox):
    program = f"""
from retinue import Agent, Team
from retinue.testing import ScriptedModel
spin = lambda _: print(flush=True) or {py("while True: pass")}
model = ScriptedModel([{with_a_child(sandbox)}, spin])
coder = Agent("coder", "Codes", tools="exec_python", keywords="go")
Team([coder], model=model, python={{"sandbox": "{sandbox}"}}).run("go")
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as retinue:
        retinue.stdout.readline()
        time.sleep(0.2)
        started = descendants(retinue.pid)
        retinue.kill()
    assert len(started) >= 2
    until(lambda: started.isdisjoint(running()))
