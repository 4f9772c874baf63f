"""`exec_python`, `python_input` and `shell`, which share one sandbox for each task."""

from contextlib import aclosing

from retinue.core.threads import in_thread
from retinue.toolkit.adapters import built_in
from retinue.toolkit.python.choice import briefing, shell_briefing
from retinue.toolkit.python.session import PythonSession
from retinue.toolkit.tool import ToolContext

_AFTER_RESUME = (
    "Your Python session was restarted: its variables and imports are gone, and no code is "
    "waiting for input. The workspace's files are kept."
)


async def _brief(context: ToolContext) -> str:
    return await in_thread(briefing, context.services.settings.python)


@built_in(brief=_brief, after_resume=_AFTER_RESUME)
async def exec_python(context: ToolContext, code: str) -> str:
    """Run Python in the workspace's folder. Variables last between calls."""
    return await (await session_of(context)).execute(code, context.workspace)


@built_in(after_resume=_AFTER_RESUME)
async def python_input(context: ToolContext, text: str) -> str:
    """Answer the input() that your Python code is waiting on."""
    return await (await session_of(context)).answer(text, context.workspace)


async def _brief_on_shell(context: ToolContext) -> str:
    return await in_thread(shell_briefing, context.services.settings.python)


# Under that alias, whatever needs approval for `exec_python` needs it here too.
@built_in(brief=_brief_on_shell, aliases=["exec_python"])
async def shell(context: ToolContext, command: str) -> str:
    """Run a shell command in the workspace's folder."""
    return await (await session_of(context)).run_command(command, context.workspace)


async def session_of(context: ToolContext) -> PythonSession:
    services = context.services
    return await services.resources.keep(
        "python", lambda: aclosing(PythonSession(services.settings.python))
    )
