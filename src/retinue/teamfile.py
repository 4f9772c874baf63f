"""The team file: YAML or JSON, as people type it, with errors that name their line."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from retinue.core.decoding import text_of
from retinue.core.errors import ConfigError
from retinue.core.references import load_reference
from retinue.core.services import expand
from retinue.core.settings import TeamSettings
from retinue.core.yaml_reader import Place, YamlReader
from retinue.storage.open import IN_MEMORY

MAX_BYTES = 5_000_000

_EXAMPLE_FILE = re.compile(r"\S(.*\S)?\.(jsonl?|ndjson|csv|tsv|txt)", re.IGNORECASE)
_STORE_ENTRY = re.compile(r"^store:[ \t]+[^\s#|>].*", re.MULTILINE)


@contextmanager
def read_team_file(file: str | PathLike[str], store: Any = None) -> Iterator[TeamSettings]:
    """The file's settings. A ConfigError raised inside the block also gets the file's line.

    `store` replaces the file's own, whose variables then need not be set.
    """
    with _data_of(file) as (data, folder):
        if store is None:
            keys = _resolved(data, folder)
        else:
            keys = _resolved(data | {"store": None}, folder) | {"store": store}
        yield TeamSettings(**{"name": Path(file).stem, **keys})


def names_a_file(source: str) -> bool:
    """Whether a text that names a team is a file's path, rather than "module:attribute"."""
    return ":" not in source or source.lower().endswith((".yaml", ".yml", ".json"))


def store_in(file: str | PathLike[str]) -> Any:
    """The store that a team file names, if any. None of its code is imported."""
    try:
        with _data_of(file) as (data, folder):
            return _store(data.get("store"), folder)
    except ConfigError:
        # A slip elsewhere in the file need not keep anyone from its runs.
        with suppress(ConfigError):
            path = Path(file).expanduser()
            if entry := _STORE_ENTRY.search(_text(path)):
                return _store(
                    YamlReader(_is_for_a_provider).read(entry[0])["store"], path.resolve().parent
                )
        raise


@contextmanager
def _data_of(file: str | PathLike[str]) -> Iterator[tuple[dict[str, Any], Path]]:
    path, reader = Path(file).expanduser(), YamlReader(_is_for_a_provider)
    try:
        if not isinstance(data := reader.read(_text(path)), dict):
            raise ConfigError(
                "a team file needs the key agents, listing each one's name and description"
            )
        yield data, path.resolve().parent
    except ConfigError as error:
        line = reader.line_of(error._at)
        message = str(error).removeprefix("Team: ")
        raise ConfigError(
            f"{path}{f', line {line}' if line else ''}: {message}"
        ) from error.__cause__


def _is_for_a_provider(place: Place) -> bool:
    return ("settings" in place and "model" in place) or "tools" in place[:-2]


def _store(given: Any, folder: Path) -> Any:
    if not isinstance(given, str):
        return given
    text = expand(given)
    return text if "://" in text or text == IN_MEMORY else folder / Path(text).expanduser()


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read the team file: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(
            f"a team file can have {MAX_BYTES:,} bytes. Move examples to their own files"
        )
    return text_of(content)


def _resolved(data: dict[str, Any], folder: Path) -> dict[str, Any]:
    """With the code and the files that it names, found beside it."""
    agents = data.get("agents")
    if isinstance(agents, dict) and "name" in agents:
        agents = data["agents"] = [agents]
    for place, agent in enumerate(agents if isinstance(agents, list) else ()):
        _resolve_agent(agent, folder, ("agents", place))
    _resolve_agent(data.get("supervisor"), folder, ("supervisor",))
    for topic, kind in _items(data.get("topics")):
        data["topics"][topic] = _code(kind, folder, ("topics", topic))
    for key, grants in _items(data.get("context")):
        if isinstance(grants, dict):
            grants["reducer"] = _code(grants.get("reducer"), folder, ("context", key, "reducer"))
        elif grants is None:
            data["context"][key] = {}
    for _, server in _items(data.get("mcp")):
        if isinstance(server, dict) and isinstance(cwd := server.get("cwd") or ".", str):
            server["cwd"] = folder / cwd
    _resolve_knowledge(data, folder)
    if isinstance(python := data.get("python"), dict) and isinstance(
        python.get("environment"), str
    ):
        python["environment"] = folder / Path(python["environment"]).expanduser()
    data["store"] = _store(data.get("store"), folder)
    data["state"] = _code(data.get("state"), folder, ("state",))
    data["deps"] = _code(data.get("deps"), folder, ("deps",))
    _resolve_hooks(data, folder, ())
    data["memory"] = _code(data.get("memory"), folder, ("memory",))
    _resolve_routing(data.get("routing"), folder)
    return data


def _resolve_agent(agent: Any, folder: Path, at: Place) -> None:
    if not isinstance(agent, dict):
        return
    for key in agent.keys() & {"result_type", "graph", "handoff_filter"}:
        agent[key] = _code(agent[key], folder, (*at, key))
    _resolve_hooks(agent, folder, at)
    _resolve_knowledge(agent, folder)
    if isinstance(given := agent.get("instructions"), dict) and given.keys() == {"from"}:
        agent["instructions"] = _reference(given["from"], folder, (*at, "instructions"))
    if agent.get("skills"):
        agent["skills"] = [folder / Path(str(each)).expanduser() for each in _list(agent["skills"])]
    if isinstance(agent.get("tools"), str):
        agent["tools"] = [tool.strip() for tool in agent["tools"].split(",")]
    if agent.get("tools"):
        agent["tools"] = [
            _code(tool, folder, (*at, "tools", n)) for n, tool in enumerate(_list(agent["tools"]))
        ]
    for entry in _list(agent.get("approve")):
        for tool, rule in _items(entry):
            is_code = isinstance(rule, str) and re.fullmatch(r"[\w./]+:[\w.]+", rule)
            entry[tool] = _code(rule, folder, (*at, "approve")) if is_code else rule
    if agent.get("examples"):
        agent["examples"] = [_example(example, folder) for example in _list(agent["examples"])]


def _resolve_knowledge(owner: dict[str, Any], folder: Path) -> None:
    if isinstance(owner.get("knowledge"), str):
        owner["knowledge"] = folder / os.path.expanduser(owner["knowledge"])  # noqa: PTH111


def _resolve_hooks(owner: dict[str, Any], folder: Path, at: Place) -> None:
    def listed(given: Any, *place: str) -> list[Any]:
        names = given.split(",") if isinstance(given, str) else _list(given or [])
        found = (_reference(name, folder, (*at, *place)) for name in names)
        return [each for one_or_many in found for each in _list(one_or_many)]

    if "middleware" in owner:
        owner["middleware"] = listed(owner["middleware"], "middleware")
    for kind, guards in _items(owner.get("guards")):
        owner["guards"][kind] = listed(guards, "guards", kind)


def _resolve_routing(routing: Any, folder: Path) -> None:
    if isinstance(routing, dict):
        if isinstance(name := routing.get("embeddings"), str) and name:
            is_folder = os.path.isdir(folder / name)  # noqa: PTH112 - Path.is_dir raises on odd names
            routing["embeddings"] = (
                folder / name if is_folder else _code(name, folder, ("routing", "embeddings"))
            )
        with suppress(KeyError, TypeError, ValueError):
            routing["margin"] = float(routing["margin"])


def _example(example: Any, folder: Path) -> Any:
    """A file's name stands for the file. A sentence that only ends in one stays a sentence."""
    if not isinstance(example, str) or not _EXAMPLE_FILE.fullmatch(example):
        return example
    return folder / example if " " not in example or os.path.isfile(folder / example) else example  # noqa: PTH113


def _code(value: Any, folder: Path, at: Place) -> Any:
    if not isinstance(value, str) or ":" not in value or value.startswith("mcp:"):
        return value
    return _reference(value, folder, at)


def _reference(value: Any, folder: Path, at: Place) -> Any:
    try:
        return load_reference(str(value), folder)
    except ConfigError as error:
        raise ConfigError(str(error), at=at) from error.__cause__


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _items(value: Any) -> list[tuple[str, Any]]:
    return list(value.items()) if isinstance(value, dict) else []
