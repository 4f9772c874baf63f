"""Finding the object that "module:name" stands for."""

import importlib
import sys
import threading
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from retinue.core.errors import ConfigError, choices

_importing = threading.RLock()


def load_reference(reference: str, folder: Path | None = None) -> Any:
    """Import the object that a reference names, looking in `folder` first."""
    module_name, _, attribute = (part.strip() for part in reference.rpartition(":"))
    if not module_name or not attribute:
        raise ConfigError(f'{reference!r} does not have the form "module:name"')
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    try:
        with _importing:
            if folder:
                _look_first_in(folder, module_name.partition(".")[0])
            found: Any = importlib.import_module(module_name)
    except ConfigError:
        raise
    except Exception as error:
        place = f" from {folder}" if folder else ""
        raise ConfigError(
            f"cannot import {module_name}{place}: {type(error).__name__}: {error}"
        ) from error
    for name in attribute.split("."):
        if not hasattr(found, name):
            public = [other for other in dir(found) if not other.startswith("_")]
            raise ConfigError(f"{module_name} has no {name!r}. {choices(name, public)}")
        found = getattr(found, name)
    return found


def reference_to(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__qualname__}"


def _look_first_in(folder: Path, top: str) -> None:
    importlib.invalidate_caches()
    here = PathFinder.find_spec(top, [str(folder)])
    if here is None:
        return
    if top in sys.stdlib_module_names:
        raise ConfigError(f"{top} in {folder} has the name of a standard module. Rename it")
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    loaded = getattr(sys.modules.get(top), "__spec__", None)
    if loaded and (loaded.origin is None or loaded.origin != here.origin):
        # Another team's module of the same name is loaded. That team keeps what it took from it.
        for name in [name for name in sys.modules if name.partition(".")[0] == top]:
            del sys.modules[name]
