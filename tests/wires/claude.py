"""Anthropic's Messages API, by its SDK's types. The model thinks before every reply."""

import json
import re

from wires.common import SSE, event, raw_call, signature, text_in, tool_result

STREAM = SSE
_FIELDS = {
    "text": {"text", "citations"},
    "thinking": {"thinking", "signature"},
    "image": {"source"},
    "document": {"source", "title"},
    "tool_use": {"id", "name", "input"},
    "tool_result": {"tool_use_id", "content", "is_error"},
}


def history(body):
    messages = [{"role": "system", "content": text_in(body["system"])}]
    for message in body["messages"]:
        blocks = _blocks(message)
        results = [block for block in blocks if block["type"] == "tool_result"]
        messages += [tool_result(b["tool_use_id"], text_in(b["content"])) for b in results]
        uses = [block for block in blocks if block["type"] == "tool_use"]
        calls = [raw_call(use["name"], json.dumps(use["input"]), use["id"]) for use in uses]
        if len(results) < len(blocks):
            messages.append(
                {"role": message["role"], "content": text_in(blocks), "tool_calls": calls}
            )
    return messages


def tools(body):
    return body.get("tools", [])


def problem(request):
    body = request.body
    if "max_tokens" not in body or "response_format" in body:
        return "max_tokens is required, and response_format is not permitted"
    if json.dumps(body).count('"cache_control"') > 4:
        return "A maximum of 4 blocks with cache_control may be provided."
    for place, message in enumerate(body["messages"]):
        for block in _blocks(message):
            if (
                extra := block.keys()
                - _FIELDS.get(block["type"], set())
                - {"type", "cache_control"}
            ):
                return f"messages.{place}.{min(extra)}: Extra inputs are not permitted"
            if block["type"] == "text" and not block["text"].strip():
                return "text content blocks must contain non-whitespace text"
            if block["type"] == "tool_use" and not re.fullmatch(r"[\w-]+", block["id"]):
                return "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
            if block["type"] == "thinking" and block["signature"] != _signature(body, place):
                return "Invalid `signature`. The block is bound to a different conversation."
    return None


def whole(reply):
    body = reply.request.body
    content = [{"type": "thinking", "thinking": reply.thought, "signature": _signature(body, None)}]
    content += [{"type": "text", "text": reply.text}] if reply.text else []
    for title, url in reply.raw.message.get("sources", ()):
        cited = {"type": "web_search_result_location", "title": title, "url": url}
        content[-1]["citations"] = [cited | {"cited_text": "Sunny", "encrypted_index": "a"}]
    for id, name, arguments in reply.calls:
        content.append({"type": "tool_use", "id": id, "name": name, "input": json.loads(arguments)})
    return {
        "id": f"msg_{reply.number}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": content,
        "stop_reason": reply.ending(stop="end_turn", tool_calls="tool_use", length="max_tokens"),
        "stop_sequence": None,
        "usage": {"input_tokens": reply.read, "output_tokens": reply.written},
    }


def stream(reply):
    message = whole(reply)
    begun = message | {"content": [], "stop_reason": None}
    events = [{"type": "message_start", "message": begun}, {"type": "ping"}]
    for index, block in enumerate(message["content"]):
        said = block.keys() & {"thinking", "signature", "text", "input", "citations"}
        empty = block | {key: type(block[key])() for key in said}
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        for delta in _deltas(block, reply.split):
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    if message["stop_reason"]:
        delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        events.append({"type": "message_delta", "delta": delta, "usage": message["usage"]})
        events.append({"type": "message_stop"})
    return [event(each, named=True) for each in events]


def error(refusal):
    kind = refusal.code or ("api_error" if refusal.status >= 500 else "invalid_request_error")
    about = {"type": kind, "message": refusal.message, **refusal.details}
    return {"type": "error", "error": about}


def error_frame(refusal):
    return event(error(refusal), named=True)


def _blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _signature(body, place):
    earlier = [(message["role"], _blocks(message)) for message in body["messages"][:place]]
    return signature(text_in(body["system"]), tools(body), *map(list, earlier))


def _deltas(block, split):
    if block["type"] == "tool_use":
        pieces = ["", *(split(json.dumps(block["input"])) if block["input"] else ())]
        yield from ({"type": "input_json_delta", "partial_json": piece} for piece in pieces)
        return
    kind = block["type"]
    yield from ({"type": "citations_delta", "citation": c} for c in block.get("citations", ()))
    yield from ({"type": f"{kind}_delta", kind: piece} for piece in split(block[kind]))
    if kind == "thinking":
        yield {"type": "signature_delta", "signature": block["signature"]}
