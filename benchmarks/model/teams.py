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

    return _trials(Team(AGENTS, model=model), "desk.yaml", held_back)


def builtin(data, held_back, model):
    return _trials(Team(agents(), model=model), "builtin.yaml", held_back)


def _trials(team, name, held_back):
    for case in yaml.safe_load((HERE / name).read_text())[held_back::2]:
        files = {"files": HERE / case["files"]} if "files" in case else {}
        yield partial(attempt, team, case | files)
