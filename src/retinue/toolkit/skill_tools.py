"""`read_skill` and `run_skill_script`, which an agent with skills is given."""

import base64
import io
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from retinue.core.errors import Mistake, choices
from retinue.core.files import workspace_path
from retinue.core.text import some_of
from retinue.core.threads import in_thread
from retinue.toolkit.functions import from_function
from retinue.toolkit.results import read_result
from retinue.toolkit.skills import MAX_FILE_BYTES, Skill
from retinue.toolkit.tool import Tool, ToolContext

# It runs in the sandbox. The skill is unpacked outside the workspace, so none of it is saved.
_RUNNER = """
def _run_skill(archive, script, arguments):
    import base64, io, os, subprocess, sys, tempfile, zipfile
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))).extractall(folder)
        os.chmod(path := os.path.join(folder, script), 0o700)
        programs = {{".py": [sys.executable, "-B"], ".sh": ["bash"]}}
        program = programs.get(os.path.splitext(path)[1], [])
        done = subprocess.run([*program, path, *arguments], stdin=subprocess.DEVNULL)
    if done.returncode:
        raise RuntimeError(f"{{script}} ended with status {{done.returncode}}")
_run_skill({archive!r}, {script!r}, {arguments!r})
"""


def skill_tools(skills: Mapping[str, Skill], *, has_sandbox: bool) -> list[Tool]:
    async def files_of(name: str, path: str) -> tuple[dict[str, Path], str]:
        if name not in skills:
            raise Mistake(f"you have no skill named {name!r}. {choices(name, skills)}")
        files, path = await in_thread(skills[name].files), workspace_path(path)
        path = skills[name].file.name if path in ("", "SKILL.md") else path
        if path not in files:
            raise Mistake(f"{name} has no file {path!r}. {choices(path, files)}")
        return files, path

    async def read_skill(context: ToolContext, name: str, path: str = "SKILL.md") -> str:
        """Read a skill's instructions, or another of its files."""
        files, path = await files_of(name, path)
        if files[path].stat().st_size > MAX_FILE_BYTES:
            raise Mistake(f"{path} is over {MAX_FILE_BYTES:,} bytes, so it cannot be read")
        text = await read_result(await in_thread(files[path].read_bytes), context)
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        if path != skills[name].file.name or not (others := [f for f in files if f != path]):
            return text
        scripts = "Run one with run_skill_script" if has_sandbox else "You cannot run one"
        return f"{text}\n\n[Its other files: {some_of(others, 100)}. Scripts: {scripts}.]"

    async def run_skill_script(
        context: ToolContext, name: str, path: str, arguments: tuple[str, ...] = ()
    ) -> str:
        """Run a skill's script in the workspace's folder."""
        from retinue.toolkit.python import session_of
        from retinue.toolkit.python.choice import chosen_sandbox

        files, path = await files_of(name, path)
        if await in_thread(chosen_sandbox, context.services.settings.python.sandbox) == "monty":
            raise Mistake("this sandbox runs no programs. Read the script, and use exec_python")
        archive = await in_thread(_archive, files)
        code = _RUNNER.format(archive=archive, script=path, arguments=[*arguments])
        return await (await session_of(context)).execute(code, context.workspace)

    reading = replace(from_function(read_skill), repeatable=True, built_in=True)
    # Under that alias, whatever needs approval for `exec_python` needs it here too.
    running = replace(
        from_function(run_skill_script), in_order=True, built_in=True, aliases=["exec_python"]
    )
    return [reading, running] if has_sandbox else [reading]


def _archive(files: Mapping[str, Path]) -> str:
    if sum(path.stat().st_size for path in files.values()) > MAX_FILE_BYTES:
        raise Mistake(f"the skill is over {MAX_FILE_BYTES:,} bytes, so its scripts cannot be run")
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, path in files.items():
            archive.writestr(name, path.read_bytes())
    return base64.b64encode(packed.getvalue()).decode()
