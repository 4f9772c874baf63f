"""Seeded faults on two servers and two workers, with real PostgreSQL and Temporal.

    python benchmarks/faults.py [--faults 1000] [--seed 0]

While clients send requests, processes are killed and frozen, their connections are dropped and
silenced, and answers race with cancels. Then the faults stop, and the history is checked against
what the clients were told, what the provider was asked and what the tool did.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from retinue import Agent, Client, RetinueError, Team
from retinue.cli import main as command_line
from retinue.testing import call, delegate

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from provider import Provider
from relay import Relay
from services import free_port, postgres_server, temporal_server

TEAM = """
orchestration: {engine: temporal, worker_wait: 10m}
agents:
  - {name: lead, description: Splits work, keywords: split, delegates_to: clerk}
  - {name: clerk, description: Pays, keywords: [pay, spend], tools: ["bank:pay"]}
  - {name: teller, description: Asks, keywords: [refund, race], tools: ["bank:pay"], approve: pay}
"""
BANK = """
import time

def pay(to: str) -> str:
    with open("payments", "a") as payments:
        payments.write(to + "\\n")
    time.sleep(0.4)
    return "Paid."
"""
KINDS = ["pay", "split", "refund", "race", "spend"]
FAULTS = {"kill": 1, "freeze": 2, "drop": 4, "silence": 1}
"""With their weights. Races come with the requests."""
BUDGET = 3
MOST_OPEN = 24
PRELOADED = ["langchain_openai", "retinue.server.server", "retinue.workers.sessions", "uvicorn"]


def request_of(asked):
    return asked.messages[1]["content"].rpartition("\n")[2]


def next_turn(asked):
    time.sleep(0.1)
    kind, name = request_of(asked).split()
    if kind == "spend" and asked.turn < 2 * BUDGET:
        return call("pay", to=f"{name}/{asked.turn}")
    if asked.turn:
        return "Done."
    if kind == "split":
        return delegate(*[(f"p{n}", "clerk", f"pay {name}/{n}") for n in range(3)])
    return call("pay", to=f"{name}/0")


def become(arguments, settings, log):
    os.chdir(log.parent)
    os.environ |= settings
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = ["retinue", *arguments]
    command_line()


class Machine:
    """A server or a worker, whose connections pass through relays of its own."""

    def __init__(self, name, arguments, folder, relays, settings):
        self.relays, self.lock = relays, threading.Lock()
        own = {
            "RETINUE_HOME": str(folder / name),
            "RETINUE_STORE": f"postgresql://test@127.0.0.1:{relays[0].port}/postgres",
            "TEMPORAL_ADDRESS": f"127.0.0.1:{relays[1].port}",
        }
        self._command = arguments, settings | own, folder / f"{name}.log"
        self.start()

    def start(self):
        forks = multiprocessing.get_context("forkserver")  # saves each restart the imports
        forks.set_forkserver_preload(PRELOADED)
        self.process = forks.Process(target=become, args=self._command)
        self.process.start()

    def stop(self):
        self.process.kill()
        self.process.join()

    def suffer(self, fault, relay, seconds):
        if fault == "kill":
            self.stop()
            self.start()
        elif fault == "freeze":
            os.kill(self.process.pid, signal.SIGSTOP)
            time.sleep(seconds)
            os.kill(self.process.pid, signal.SIGCONT)
        else:
            getattr(self.relays[relay], fault)()


@dataclass
class Told:
    """What the servers have told the client of one request."""

    kind: str
    name: str
    run: str
    answered: bool = False
    cancelled: bool = False


class Clients:
    def __init__(self, urls, seed, patience):
        self._clients = [Client(url, patience=patience) for url in urls]
        self._seed, self._patience, self.told, self.races = seed, patience, [], 0

    def send(self, number):
        dice = random.Random(f"{self._seed} {number}")
        kind, name, (one, other) = dice.choice(KINDS), f"n{number}", dice.sample(self._clients, 2)
        limits = {"model_calls": BUDGET} if kind == "spend" else None
        told = Told(kind, name, one.submit(f"{kind} {name}", limits=limits).id)
        self.told.append(told)
        if other.result(told.run, timeout=self._patience).status != "needs_input":
            return

        def answer():
            with contextlib.suppress(RetinueError):
                one.answer(told.run, "yes")
                told.answered = True

        with ThreadPoolExecutor(1) as thread:
            thread.submit(answer)
            if kind == "race":
                self.races += 1
                time.sleep(dice.random() * 0.1)
                told.cancelled = other.cancel(told.run).status == "cancelled"
        other.result(told.run, timeout=self._patience)


def inflict(faults, seed, machines, clients):
    """Returns how many of each kind there were, once every client has seen its run end."""
    dice, counts, sent = random.Random(seed), Counter(), []

    def suffer(machine, *fault):
        with contextlib.ExitStack() as held:
            held.callback(machine.lock.release)
            machine.suffer(*fault)

    with ThreadPoolExecutor(MOST_OPEN + len(machines)) as threads:
        while counts.total() + clients.races < faults:
            for _ in range(min(2, MOST_OPEN - sum(not request.done() for request in sent))):
                sent.append(threads.submit(clients.send, len(sent)))
            time.sleep(dice.uniform(0.2, 1.2))
            machine, (fault,) = dice.choice(machines), dice.choices([*FAULTS], FAULTS.values())
            how = dice.randrange(2), dice.choice([0.5, 1, 2, 7, 12])
            if machine.lock.acquire(blocking=False):
                counts[fault] += 1
                threads.submit(suffer, machine, fault, *how)
    for error in filter(None, (request.exception() for request in sent)):
        print(f"A client got {error!r}", file=sys.stderr)
    return {**counts, "race": clients.races}


def faults_in(told, run, journal, payments, calls):
    paid = [times for to, times in payments.items() if to.startswith(f"{told.name}/")]
    unknown = sum(getattr(event, "fault", None) == "unknown_outcome" for event in journal)
    due = {"pay": 1, "split": 3, "refund": 1, "race": 1}.get(told.kind, 0)
    took_effect = any(event.type == "question_answered" for event in journal)
    return {
        "requests that never ended": run.status in ("queued", "running", "needs_input"),
        "work lost": run.status == "done" and len(paid) + unknown < due,
        "answers without effect": told.answered and not took_effect and run.status != "cancelled",
        "cancels without effect": told.cancelled and run.status != "cancelled",
        "side effects run twice": any(times > 1 for times in paid),
        "budgets passed": told.kind == "spend" and calls[f"spend {told.name}"] > BUDGET,
    }


def check(clients, team, url, folder, provider):
    payments = Counter((folder / "payments").read_text().split())
    calls, totals, outcomes = Counter(map(request_of, provider.requests)), Counter(), Counter()
    for told in clients.told:
        run = Client(url).get(told.run)
        journal = [] if run.status == "queued" else team.events(told.run)
        outcomes[run.status] += 1
        found = faults_in(told, run, journal, payments, calls)
        totals.update({name: int(it) for name, it in found.items()})
        if any(found.values()) or run.status in ("failed", "partial"):
            print(told, run.status, run.reason, [*filter(found.get, found)], file=sys.stderr)
    return {"requests": len(clients.told), "outcomes": outcomes, **totals}


def trial(faults, seed, patience, folder):
    for name, text in {"team.yaml": TEAM, "bank.py": BANK, "payments": ""}.items():
        (folder / name).write_text(text)
    with contextlib.ExitStack() as stack:
        database = stack.enter_context(postgres_server()) + "postgres"
        host, port = stack.enter_context(temporal_server()).split(":")
        services = (
            f"{parse_qs(urlsplit(database).query)['host'][0]}/.s.PGSQL.5432",
            (host, int(port)),
        )
        provider = stack.enter_context(Provider())
        provider.script = next_turn
        settings = {
            "OPENAI_BASE_URL": provider.url,
            "OPENAI_API_KEY": provider.key,
            "RETINUE_MODEL": "openai:test",
        }
        ports, machines = [free_port(), free_port()], []
        commands = [["worker"], ["worker"], *(["serve", "--port", str(port)] for port in ports)]
        for number, command in enumerate(commands):
            relays = [stack.enter_context(Relay(service)) for service in services]
            machines.append(Machine(f"{command[0]}{number}", command, folder, relays, settings))
            stack.callback(machines[-1].stop)
        urls = [f"http://127.0.0.1:{port}" for port in ports]
        for url in urls:
            Client(url).run("pay first")
        clients = Clients(urls, seed, patience)
        inflicted = inflict(faults, seed, machines, clients)
        os.environ["RETINUE_HOME"] = str(folder / "checker")
        reader = Team([Agent("reader", "Reads the store")], store=database, model="openai:test")
        return {
            "faults": inflicted,
            "processes that ended by themselves": sum(not m.process.is_alive() for m in machines),
            **check(clients, reader, urls[0], folder, provider),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--patience", type=int, default=300, help="seconds for a run to end")
    parser.add_argument("--logs", type=Path, help="a new folder, in which the logs are kept")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.logs or Path(scratch)).mkdir(exist_ok=True)
        print(
            json.dumps(
                trial(options.faults, options.seed, options.patience, folder.absolute()), indent=1
            )
        )
