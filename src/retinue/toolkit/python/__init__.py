"""`exec_python` and `python_input`."""

from contextlib import aclosing

from retinue.core.threads import in_thread
from retinue.toolkit.adapters import built_in
from retinue.toolkit.python.choice import briefing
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


async def session_of(context: ToolContext) -> PythonSession:
    services = context.services
    return await services.resources.keep(
        "python", lambda: aclosing(PythonSession(services.settings.python))
    )
