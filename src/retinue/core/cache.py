"""Where Retinue keeps what it can always make again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    chosen = os.environ.get("RETINUE_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("retinue")
