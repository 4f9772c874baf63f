"""The scripted OpenAI-compatible server. No contender shares its process, so none pays for it."""

import json
import time
import uuid
from contextlib import asynccontextmanager

from aiohttp import web
from dialects import Call
from jobs import Job, Unmeasured


class Server:
    url: str
    job: Job
    """The one job under way."""

    @asynccontextmanager
    async def listening(self):
        application = web.Application(client_max_size=64 * 2**20)
        application.router.add_post("/v1/chat/completions", self._complete)
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        try:
            yield self
        finally:
            await runner.cleanup()

    async def _complete(self, request: web.Request) -> web.Response:
        job, content = self.job, await request.read()
        job.arrivals.append(time.perf_counter())
        body = json.loads(content)
        try:
            if body.get("stream"):
                raise Unmeasured("it asked for a stream, which would cost it more than the others")
            turn = await job.turn("\n".join(map(_text, body["messages"])))
            message = _message(turn, {tool["function"]["name"] for tool in body.get("tools") or ()})
        except Unmeasured as problem:
            job.problems.append(str(problem))
            return web.json_response({"error": {"message": str(problem)}}, status=400)
        ending = "stop" if isinstance(turn, str) else "tool_calls"
        read, written = len(content) // 4, len(json.dumps(message)) // 4
        return web.json_response(
            {
                "id": f"chatcmpl-{uuid.uuid4().hex}",
                "object": "chat.completion",
                "created": int(time.time()),
                "model": body["model"],
                "choices": [{"index": 0, "message": message, "finish_reason": ending}],
                "usage": {
                    "prompt_tokens": read,
                    "completion_tokens": written,
                    "total_tokens": read + written,
                },
            }
        )


def _text(message: dict) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)


def _message(turn: str | list[Call], offered: set[str]) -> dict:
    if isinstance(turn, str):
        return {"role": "assistant", "content": turn}
    if missing := {call.tool for call in turn} - offered:
        raise Unmeasured(f"the model was offered {sorted(offered)}, but not {sorted(missing)}")
    calls = [
        {
            "id": f"call_{uuid.uuid4().hex[:24]}",
            "type": "function",
            "function": {"name": call.tool, "arguments": json.dumps(call.arguments)},
        }
        for call in turn
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}
