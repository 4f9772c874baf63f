"""A whole cluster on this machine: PostgreSQL, Temporal, the server and its workers.

Ctrl-C stops them all. Nothing is kept.
"""

import argparse
import contextlib
import os
import signal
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--team", help="as for `retinue serve`")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    if problems := [*filter(None, map(problem_with, (find_postgres, find_temporal)))]:
        sys.exit("\n".join(problems))
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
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
        stack.callback(signal.signal, signal.SIGINT, signal.SIG_IGN)  # let the stopping finish
        with contextlib.suppress(ChildProcessError):
            wait_for_port(given.port, started[-1])
            print(f"The cluster is up, at http://127.0.0.1:{given.port}/docs. Ctrl-C stops it.")
            print("To join it from another terminal:")
            print("  export", *(f"{k}='{v}'" for k, v in settings.items()), flush=True)
        while started[-1].poll() is None:  # a worker may be killed, to watch a takeover
            time.sleep(0.2)
        sys.exit("The server has ended.")


def problem_with(find):
    try:
        find()
    except Missing as missing:
        return str(missing)
    return None


if __name__ == "__main__":
    main()
