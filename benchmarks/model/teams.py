"""The cases of the sample desk and of the built-in team."""

from functools import partial
from pathlib import Path

import yaml
from trial import attempt

from retinue import Team
from retinue.builtin import agents

HERE = Path(__file__).parent


def desk(data, held_back, model):
    from graph import AGENTS

    cases = _read("desk_held_back.yaml" if held_back else "desk.yaml")
    return _trials(Team(AGENTS, model=model), cases)


def builtin(data, held_back, model):
    # A small model whose plan has gone wrong can ramble for a quarter of an hour.
    team = Team(agents(), model=model, limits={"deadline": 300})
    return _trials(team, _read("builtin.yaml")[held_back::2])


def _read(name):
    return yaml.safe_load((HERE / name).read_text())


def _trials(team, cases):
    for case in cases:
        files = {"files": HERE / case["files"]} if "files" in case else {}
        yield partial(attempt, team, case | files)
