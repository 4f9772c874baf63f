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
        application.router.add_post("/v1/responses", self._complete)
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
            items = body.get("messages") or body["input"]
            turn = await job.turn("\n".join([body.get("instructions") or "", *map(_text, items)]))
            offered = {tool.get("function", tool)["name"] for tool in body.get("tools") or ()}
            if not isinstance(turn, str) and (missing := {call.tool for call in turn} - offered):
                raise Unmeasured(f"the model was offered {sorted(offered)}, not {sorted(missing)}")
        except Unmeasured as problem:
            job.problems.append(str(problem))
            return web.json_response({"error": {"message": str(problem)}}, status=400)
        write = _completion if "messages" in body else _response
        reply = write(turn, len(content) // 4, len(json.dumps(turn)) // 4)
        return web.json_response({"model": body["model"], **reply})


def _text(item: dict) -> str:
    content = item.get("content") or item.get("output") or ""
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)


def _id(prefix: str) -> str:
    return prefix + uuid.uuid4().hex[:24]


def _function(call: Call) -> dict:
    return {"name": call.tool, "arguments": json.dumps(call.arguments)}


def _completion(turn: str | list[Call], read: int, written: int) -> dict:
    message, ending = {"role": "assistant", "content": turn}, "stop"
    if not isinstance(turn, str):
        calls = [{"id": _id("call_"), "type": "function", "function": _function(c)} for c in turn]
        message, ending = {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls"
    return {
        "id": _id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "choices": [{"index": 0, "message": message, "finish_reason": ending}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }


def _response(turn: str | list[Call], read: int, written: int) -> dict:
    if isinstance(turn, str):
        text = {"type": "output_text", "text": turn, "annotations": []}
        items = [{"type": "message", "id": _id("msg_"), "role": "assistant", "content": [text]}]
    else:
        items = [
            {"type": "function_call", "id": _id("fc_"), "call_id": _id("call_"), **_function(call)}
            for call in turn
        ]
    return {
        "id": _id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "output": [{**item, "status": "completed"} for item in items],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + written,
        },
    }
