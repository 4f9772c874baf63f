"""Chat Completions, by the OpenAI SDK's types. Groq and DeepSeek speak it too."""

import re

from wires.common import SSE, event, text_in
from wires.openai_schemas import schema_problem

STREAM = SSE
_ONLY_ON_RESPONSES = {"input", "include", "text", "max_output_tokens"}


def history(body):
    return [message | {"content": text_in(message.get("content"))} for message in body["messages"]]


def tools(body):
    return [tool["function"] for tool in body.get("tools", ())]


def problem(request):
    body, model = request.body, request.body["model"]
    if unknown := body.keys() & _ONLY_ON_RESPONSES:
        return f"Unknown parameter: '{min(unknown)}'"
    if any(
        m["role"] != "user" and "'image_url'" in str(m.get("content")) for m in body["messages"]
    ):
        return "Image URLs are only allowed for messages with role 'user'."
    if body.get("tools") == [] or ("stream_options" in body and not body.get("stream")):
        return "tools may not be empty, and stream_options needs stream"
    if (
        re.match(r"gpt-(5\.6|6)", model)
        and "tools" in body
        and body.get("reasoning_effort") != "none"
    ):
        return (
            f"Function tools with reasoning_effort are not supported for {model} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set "
            "reasoning_effort to 'none'."
        )
    if model.startswith("deepseek") and any(
        "tool_calls" in message and "reasoning_content" not in message
        for message in body["messages"]
    ):
        return "The reasoning_content in the thinking mode must be passed back to the API."
    return schema_problem(tools(body), body.get("response_format", {}).get("json_schema", {}))


def whole(reply):
    choice = {"index": 0, "message": _message(reply), "finish_reason": reply.raw.finish_reason}
    usage = _usage(reply) if reply.raw.usage else None
    return {**_head(reply), "choices": [choice], "usage": usage, "object": "chat.completion"}


def stream(reply):
    raw, usage = reply.raw, _usage(reply)
    chunks = [{"choices": [{"index": 0, "delta": d}]} for d in raw.deltas or _deltas(reply)]
    if raw.usage_on_every_chunk:
        chunks = [{**chunk, "usage": usage} for chunk in chunks]
    if raw.finish_reason:
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": raw.finish_reason}]})
    if raw.usage and reply.request.body.get("stream_options", {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    elif reply.request.path.startswith("/openai/v1"):
        chunks[-1]["x_groq"] = {"usage": usage}
    head = {**_head(reply), "object": "chat.completion.chunk"}
    return [*(event(head | chunk) for chunk in chunks), "data: [DONE]\n\n"]


def error(refusal):
    return {"error": {"message": refusal.message, "code": refusal.code, **refusal.details}}


def error_frame(refusal):
    return event(error(refusal))


def _head(reply):
    return {"id": f"chatcmpl-{reply.number}", "created": 1, "model": reply.request.body["model"]}


def _message(reply):
    return {"role": "assistant", **reply.raw.message}


def _usage(reply):
    return {
        "prompt_tokens": reply.read,
        "completion_tokens": reply.written,
        "total_tokens": reply.read + reply.written,
    }


def _deltas(reply):
    message = _message(reply)
    yield {key: value for key, value in message.items() if key not in ("content", "tool_calls")}
    for piece in reply.split(reply.text):
        yield {"content": piece}
    for index, call in enumerate(message.get("tool_calls", ())):
        arguments = call["function"]["arguments"]
        first, *rest = (reply.split(arguments) if isinstance(arguments, str) else [arguments]) or [
            ""
        ]
        function = {"name": call["function"]["name"], "arguments": first}
        yield {"tool_calls": [{**call, "index": index, "function": function}]}
        for piece in rest:
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
