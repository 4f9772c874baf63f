"""Skills: folders in the Agent Skills format, whose instructions an agent reads on demand."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retinue.core.decoding import text_of
from retinue.core.errors import ConfigError
from retinue.core.text import one_line
from retinue.core.yaml_reader import YamlReader

MAX_SKILLS = 200
MAX_FILE_BYTES = 10_000_000

_NAMES = ("SKILL.md", "skill.md")
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_LONGEST = {"name": 64, "description": 1_024, "compatibility": 500}


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    file: Path
    """Its SKILL.md."""

    def files(self) -> dict[str, Path]:
        """By their paths in the skill. Hidden files, and links that lead out, are left out."""
        folder = self.file.parent.resolve()
        found = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}
        return {
            name: path
            for name, path in found.items()
            if path.is_file() and (real := path.resolve()).is_relative_to(folder)
            if not any(map(_is_hidden, (*name.split("/"), *real.relative_to(folder).parts)))
        }


def load_skills(folders: Sequence[Path]) -> dict[str, Skill]:
    """Each folder is a skill, or holds skills. Raises `ConfigError` for one that is not valid."""
    skills: dict[str, Skill] = {}
    for file in (file for folder in folders for file in _skill_files(folder.expanduser())):
        try:
            skill = _read(file)
        except (ValueError, OSError) as error:
            raise ConfigError(f"{file}: {error}") from None
        if not (first := skills.setdefault(skill.name, skill)).file.samefile(file):
            raise ConfigError(f"{first.file} and {file} have the same name. Rename one")
        if len(skills) > MAX_SKILLS:
            raise ConfigError(f"an agent can have {MAX_SKILLS} skills. Share them among several")
    return skills


def listing(skills: Sequence[Skill]) -> str:
    lines = (f"- {skill.name}: {one_line(skill.description, 1_024)}" for skill in skills)
    return "\n".join(
        ["Your skills. Before a task that one covers, read it with read_skill:", *lines]
    )


def _skill_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder")
    folder = folder.absolute()
    inside = sorted(
        each for each in folder.iterdir() if each.is_dir() and not _is_hidden(each.name)
    )
    if not (found := _own_file(folder) or [file for each in inside for file in _own_file(each)]):
        raise ConfigError(f"{folder} has no SKILL.md, and nor has any folder directly in it")
    for other in (each for each in inside if not (_own_file(folder) or _own_file(each))):
        for missed in (file for file in other.rglob("*") if file.name.lower() == "skill.md"):
            raise ConfigError(
                f"{missed} would not be found. Name it SKILL.md, in a folder directly in {folder}"
            )
    return found


def _own_file(folder: Path) -> list[Path]:
    return [folder / name for name in _NAMES if (folder / name).is_file()][:1]


def _read(file: Path) -> Skill:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is over {MAX_FILE_BYTES:,} bytes. Move some of it to other files")
    text = re.sub(r"\r\n?", "\n", text_of(file.read_bytes()))
    front = _FRONT_MATTER.match(text)
    about = YamlReader(lambda _: False).read(front[1]) if front else None
    if not isinstance(about, dict):
        raise ValueError("it must start with a name and a description, between two lines of ---")
    for key, most in _LONGEST.items():
        value = about.get(key) or ("-" if key == "compatibility" else "")
        if not isinstance(value, str) or not 0 < len(value.strip()) <= most:
            raise ValueError(f"its {key} must be a text of 1 to {most:,} characters")
    name = about["name"].strip()
    if name != name.lower() or not all(map(str.isalnum, name.split("-"))):
        raise ValueError(f"its name, {name!r}, must be lowercase words and single hyphens")
    if name not in (file.parent.name, file.parent.resolve().name):
        raise ValueError(f"its name, {name!r}, must be that of its folder")
    return Skill(name, about["description"].strip(), file)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__pycache__"
