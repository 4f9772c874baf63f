"""Ollama's /api/chat, by its SDK's types."""

import json

from wires.common import raw_call, tool_result

STREAM = "application/x-ndjson"


def history(body):
    messages, owed = [], []  # results pair up with calls by their order
    for place, message in enumerate(body["messages"]):
        if message["role"] == "tool":
            messages.append(tool_result(owed.pop(0) if owed else None, message["content"]))
            continue
        calls = [
            raw_call(made["name"], json.dumps(made["arguments"]), f"{place}.{n}")
            for n, made in enumerate(call["function"] for call in message.get("tool_calls", ()))
        ]
        owed += [call["id"] for call in calls]
        messages.append({"content": "", **message, "tool_calls": calls})
    return messages


def tools(body):
    return [tool["function"] for tool in body.get("tools") or ()]


def problem(request):
    return None


def whole(reply):
    return _line(reply, content=reply.text, tool_calls=_calls(reply)) | _end(reply)


def stream(reply):
    lines = [_line(reply, thinking=reply.thought)]
    lines += [_line(reply, content=piece) for piece in reply.split(reply.text)]
    lines += [_line(reply, tool_calls=[call]) for call in _calls(reply)]
    lines += [_line(reply) | _end(reply)] if reply.raw.finish_reason else []
    return [json.dumps(line) + "\n" for line in lines]


def error(refusal):
    return {"error": refusal.message}


def error_frame(refusal):
    return json.dumps(error(refusal)) + "\n"


def _calls(reply):
    return [{"function": {"name": n, "arguments": json.loads(a)}} for _, n, a in reply.calls]


def _line(reply, **said):
    return {
        "model": reply.request.body["model"],
        "created_at": "2026-01-01T00:00:00Z",
        "message": {"role": "assistant", "content": "", **said},
        "done": False,
    }


def _end(reply):
    usage = {"prompt_eval_count": reply.read, "eval_count": reply.written}
    return {"done": True, "done_reason": reply.ending(tool_calls="stop"), **usage}
