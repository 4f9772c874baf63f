"""One task's Python session: its calls in turn, its files, and starting again after a loss."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, TypeVar

from retinue.core.errors import Mistake
from retinue.core.python import Python
from retinue.core.threads import in_thread
from retinue.toolkit.python.choice import new_interpreter
from retinue.toolkit.python.interpreter import Interpreter, Lost, State
from retinue.toolkit.python.mirror import Changes, Mirror
from retinue.toolkit.workspace import Workspace

T = TypeVar("T")
Method = Literal["execute", "run_command", "answer"]

_NO_INSTALLS = "[No package can be installed. Write the code again without that module.]"
_RESTARTED = "The session was restarted, so its variables and imports are gone."
_WAITING = "[Waiting for input. Answer with python_input.]"
_MOST_INTERRUPTS = 3


class _Started:
    """An interpreter, used from the event loop."""

    mirror: Mirror

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self.waiting = False
        self._closed = False
        self._busy = threading.Lock()  # a cancelled call's thread runs on until the kill lands

    async def do(self, work: Callable[..., T], *arguments: Any) -> T:
        def alone() -> T:
            with self._busy:
                if self._closed:
                    raise Lost("It was cancelled.")
                return work(*arguments)

        return await in_thread(alone)

    async def close(self) -> None:
        def release() -> None:
            with self._busy:
                self.interpreter.close()

        self._closed = True
        self.interpreter.kill()
        await asyncio.shield(in_thread(release))


class PythonSession:
    def __init__(self, settings: Python) -> None:
        self._settings = settings
        self._turn = asyncio.Lock()
        self._started: _Started | None = None
        self._untold: list[str] = []

    async def execute(self, code: str, workspace: Workspace) -> str:
        async with self._turn:
            return await self._call("execute", code, workspace)

    async def run_command(self, command: str, workspace: Workspace, *, saves: bool = True) -> str:
        async with self._turn:
            return await self._call("run_command", command, workspace, saves=saves)

    async def answer(self, text: str, workspace: Workspace) -> str:
        async with self._turn:
            if not (self._started and self._started.waiting):
                raise Mistake("no code is waiting for input. Start some with exec_python.")
            return await self._call("answer", text, workspace)

    async def aclose(self) -> None:
        started, self._started = self._started, None
        if started:
            await started.close()

    async def _call(self, how: Method, text: str, workspace: Workspace, saves: bool = True) -> str:
        changes, what = Changes(), "command" if how == "run_command" else "code"
        try:
            if self._started:  # work in the background may have written since the last call
                if self._started.waiting and how != "answer":
                    await self._interrupt(self._started, workspace, changes)
                else:
                    await self._started.mirror.bring_back(workspace, changes)
            started = self._started or await self._start(workspace)
            await started.mirror.copy_in(workspace, changes)
            state, printed, ending = await self._run(started, how, text)
            if saves:
                await started.mirror.bring_back(workspace, changes)
            if state is None:
                await self.aclose()
        except BaseException:
            if self._started:
                self._untold.append(f"[An earlier call was cut short. {_RESTARTED}]")
            await self.aclose()
            raise
        told, self._untold = [*self._untold, printed, *changes.lines(), ending], []
        report = "\n".join(filter(None, told)) or f"(The {what} ran, and printed nothing.)"
        if state in ("failed", None):
            advice = f"\n{_NO_INSTALLS}" if "ModuleNotFoundError" in report else ""
            raise Mistake(f"the {what} failed.\n{report}{advice}")
        if changes.refused:
            raise Mistake(f"the {what} ran, but not all of its changes were saved.\n{report}")
        return report

    async def _start(self, workspace: Workspace) -> _Started:
        self._started = started = _Started(await in_thread(new_interpreter, self._settings))
        given = sum(file.size + 4096 for file in workspace.files().values())
        try:
            folder = await started.do(started.interpreter.start, given)
        except Lost as lost:
            await self.aclose()
            said = started.interpreter.output.take()
            raise Mistake(f"Python could not start. {lost} {said}") from None
        started.mirror = Mirror(folder, self._settings, started.do)
        return started

    async def _run(
        self, started: _Started, how: Method, text: str
    ) -> tuple[State | None, str, str]:
        """The state, None if the interpreter is lost; what was printed; and a last line."""
        interpreter, state = started.interpreter, None
        try:
            state = await started.do(getattr(interpreter, how), text)
            ending = _WAITING if state == "waiting" else ""
        except Lost as lost:
            ending = f"[{lost} {_RESTARTED}]"
        started.waiting = state == "waiting"
        return state, interpreter.output.take().removesuffix("\n"), ending

    async def _interrupt(self, started: _Started, workspace: Workspace, changes: Changes) -> None:
        """New code replaces code that waits for input, as after Ctrl-C."""
        with suppress(Lost):
            for _ in range(_MOST_INTERRUPTS):
                if await started.do(started.interpreter.answer, None) != "waiting":
                    started.waiting = False
                    break
        started.interpreter.output.take()
        await started.mirror.bring_back(workspace, changes)
        self._untold.append("[The code that was waiting for input was interrupted.]")
        if started.waiting:
            self._untold.append(f"[It would not stop. {_RESTARTED}]")
            await self.aclose()
