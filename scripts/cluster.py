"""A whole cluster on this machine: PostgreSQL, Temporal, the server and its workers.

Ctrl-C stops them all. Nothing is kept.
"""

import argparse
import contextlib
import os
import signal
import socket
import sys
import time

from services import (
    Missing,
    find_postgres,
    find_temporal,
    postgres_server,
    process,
    temporal_server,
    wait_for_port,
)

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--team", help="as for `retinue serve`")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    if problems := [*filter(None, map(problem_with, (find_postgres, find_temporal)))]:
        sys.exit("\n".join(problems))
    try:
        socket.create_server(("127.0.0.1", given.port)).close()
    except OSError as error:
        sys.exit(f"Cannot use port {given.port}: {error}. Pick another with --port.")
    for number in STOPPING:
        signal.signal(number, stop)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        stack.callback(print, "Stopped.", flush=True)
        settings = {
            "RETINUE_ENGINE": "temporal",
            "RETINUE_STORE": stack.enter_context(postgres_server()) + "postgres",
            "TEMPORAL_ADDRESS": stack.enter_context(temporal_server()),
        }

        def retinue(*arguments):
            team = ["--team", given.team] if given.team else []
            command = [sys.executable, "-P", "-m", "retinue", *arguments, *team, "--drain", "5"]
            return stack.enter_context(process(command, env=os.environ | settings))

        started = [retinue("worker") for _ in range(given.workers)]
        started.append(retinue("serve", "--port", str(given.port)))
        with contextlib.suppress(ChildProcessError):
            wait_for_port(given.port, started[-1])
            print(f"The cluster is up, at http://127.0.0.1:{given.port}/docs. Ctrl-C stops it.")
            print("To join it from another terminal:")
            print("  export", *(f"{k}='{v}'" for k, v in settings.items()), flush=True)
        while started[-1].poll() is None:  # a worker may be killed, to watch a takeover
            time.sleep(0.2)
        sys.exit("The server has ended.")


def stop(*_):
    for number in STOPPING:  # a second one must not cut the stopping short
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def problem_with(find):
    try:
        find()
    except Missing as missing:
        return str(missing)
    return None


if __name__ == "__main__":
    main()
