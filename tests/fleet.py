"""Workers as the real command, each in a process and a home folder of its own."""

import itertools
import os
import signal
import subprocess
import sys

from serving import until

from retinue.testing import call, delegate

TEAM = """
orchestration: {engine: temporal, max_agents: 24}
limits: {subtasks: 300, model_calls: 1000}
agents:
  - {name: lead, description: Splits work, keywords: split, delegates_to: all}
  - name: clerk
    description: Files things
    keywords: file
    tools: ["office:stamp", write_file, talk]
  - {name: reader, description: Reads things, keywords: read, tools: [read_file, talk]}
"""

OFFICE = '''
def stamp(paper: str) -> str:
    """Stamp a paper."""
    with open("stamps", "a") as stamps:
        print(paper, file=stamps)
    return "Stamped."
'''


class Worker:
    def __init__(self, folder, number, arguments):
        self._log = folder / f"worker{number}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "retinue", "worker", *map(str, arguments)],
                cwd=folder,
                env=os.environ | {"RETINUE_HOME": str(folder / f"home{number}")},
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text()

    def did(self, event):
        return event.type == "task_taken" and event.worker.endswith(f":{self.process.pid}")

    def send(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.send(signal.SIGKILL)
        self.process.wait()


class Fleet:
    def __init__(self, folder):
        self.folder, self.workers, self._numbers = folder, [], itertools.count(1)
        (folder / "team.yaml").write_text(TEAM)
        (folder / "office.py").write_text(OFFICE)

    def start(self, *commands):
        """A worker for each list of arguments. Returns them once they serve."""
        new = [Worker(self.folder, next(self._numbers), arguments) for arguments in commands]
        self.workers += new
        for worker in new:
            until(lambda w=worker: "Serving" in w.log or w.process.poll() is not None, 90)
            assert worker.process.poll() is None, worker.log
        return new

    @property
    def stamps(self):
        return (self.folder / "stamps").read_text().split()

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        for worker in self.workers:
            worker.kill()
        for worker in self.workers:
            assert kind or "Traceback" not in worker.log, worker.log


def brief_of(request):
    return request.messages[1]["content"].rpartition("\n")[2]


def nested_job(request):
    """The script for "split": 8 leads with 24 clerks each, who each stamp a paper."""
    brief = brief_of(request)
    if request.turn:
        return "Filed."
    if brief == "split":
        return delegate(*[(f"part{n}", "lead", f"part{n}") for n in range(8)])
    if brief.startswith("part"):
        return delegate(*[(f"{brief}-{n}", "clerk", f"paper-{brief}-{n}") for n in range(24)])
    return call("stamp", paper=brief)
