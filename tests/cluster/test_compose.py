"""The Compose file's services, run with their commands and variables but in no container."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml
from fleet import Fleet
from serving import until

from retinue import Client
from scripts import services

COMPOSE = yaml.safe_load((Path(__file__).parents[2] / "deploy/compose.yaml").read_text())
TOKEN = "0123456789abcdef0123"


def test_its_server_and_its_worker_finish_a_run(cluster, provider, tmp_path):
    Fleet(tmp_path)
    port = str(services.free_port())
    here = {
        r"0\.0\.0\.0": "127.0.0.1",
        "8000": port,
        r"\$\{RETINUE_TOKENS.*": f"shop:{TOKEN}",
        "postgresql://.*": cluster,
        "temporal:7233": os.environ["TEMPORAL_ADDRESS"],
    }

    def local(text):
        for there, instead in here.items():
            text = re.sub(there, instead, text)
        return text

    outside = {
        name: value for name, value in os.environ.items() if name not in COMPOSE["x-cluster"]
    }
    provider.script = {"clerk": ["Filed."]}
    with contextlib.ExitStack() as running:
        for name in ("server", "worker"):
            service = COMPOSE["services"][name]
            command = [sys.executable, "-P", "-m", "retinue", *map(local, service["command"])]
            variables = outside | {key: local(it) for key, it in service["environment"].items()}
            running.enter_context(services.process(command, cwd=tmp_path, env=variables))
        check = local(COMPOSE["services"]["server"]["healthcheck"]["test"][-1])
        until(lambda: subprocess.call([sys.executable, "-c", check]) == 0, 90)
        assert Client(f"http://127.0.0.1:{port}", token=TOKEN).run("file it").answer == "Filed."
