"""The child process that holds a model. It lives exactly as long as its standard input.

It is run by path and imports nothing of Retinue, so that it starts at once.
"""

import json
import os
import shutil
import sys


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["model"]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    for name, value in settings["params"].items():
        setattr(params, name, value)
    server = xllamacpp.Server(params)
    print(f"\nlistening {server.listening_address}", flush=True)
    sys.stdin.read()
    shutil.rmtree(settings["folder"], ignore_errors=True)
    os._exit(0)  # an orderly shutdown would wait for the generation in progress


if __name__ == "__main__":
    main()
