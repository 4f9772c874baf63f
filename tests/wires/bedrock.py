"""Bedrock's Converse, by botocore's model of it. The model is Claude, and always thinks."""

import json
import struct
import zlib

from wires.common import raw_call, signature, text_in, tool_result

STREAM = "application/vnd.amazon.eventstream"


def history(body):
    messages = [{"role": "system", "content": text_in(body["system"])}]
    for message in body["messages"]:
        blocks = message["content"]
        results, uses = _all(blocks, "toolResult"), _all(blocks, "toolUse")
        messages += [tool_result(each["toolUseId"], text_in(each["content"])) for each in results]
        calls = [raw_call(use["name"], json.dumps(use["input"]), use["toolUseId"]) for use in uses]
        if text_in(blocks) or not results:
            messages.append(
                {"role": message["role"], "content": text_in(blocks), "tool_calls": calls}
            )
    return messages


def tools(body):
    return _all(body.get("toolConfig", {}).get("tools", ()), "toolSpec")


def problem(request):
    body = request.body
    for place, message in enumerate(body["messages"]):
        if message["role"] != ("user", "assistant")[place % 2]:
            return "A conversation must alternate between user and assistant roles."
        if _all(message["content"], "toolUse") and not tools(body):
            return "The toolConfig field must be defined when using toolUse content blocks."
        for thought in _all(message["content"], "reasoningContent"):
            if thought["reasoningText"].get("signature") != _signature(body, place):
                return "Invalid `signature`. The block is bound to a different conversation."
    return None


def whole(reply):
    thought = {"text": reply.thought, "signature": _signature(reply.request.body, None)}
    content = [{"reasoningContent": {"reasoningText": thought}}]
    content += [{"text": reply.text}] if reply.text else []
    for id, name, arguments in reply.calls:
        content.append({"toolUse": {"toolUseId": id, "name": name, "input": json.loads(arguments)}})
    usage = {"inputTokens": reply.read, "outputTokens": reply.written}
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": reply.ending(stop="end_turn", tool_calls="tool_use", length="max_tokens"),
        "usage": usage | {"totalTokens": reply.read + reply.written},
        "metrics": {"latencyMs": 1},
    }


def stream(reply):
    response = whole(reply)
    events = [("messageStart", {"role": "assistant"})]
    for index, block in enumerate(response["output"]["message"]["content"]):
        at = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
            events.append(("contentBlockStart", at | {"start": start}))
        events += [("contentBlockDelta", at | {"delta": d}) for d in _deltas(block, reply.split)]
        events.append(("contentBlockStop", at))
    if response["stopReason"]:
        events.append(("messageStop", {"stopReason": response["stopReason"]}))
        events.append(("metadata", {key: response[key] for key in ("usage", "metrics")}))
    return [_frame("event", kind, payload) for kind, payload in events]


def error(refusal):
    return {"__type": refusal.code or "ValidationException", "message": refusal.message}


def error_frame(refusal):
    kind = refusal.code[0].lower() + refusal.code[1:]
    return _frame("exception", kind, {"message": refusal.message})


def _all(blocks, kind):
    return [block[kind] for block in blocks if kind in block]


def _signature(body, place):
    return signature(text_in(body["system"]), tools(body), *body["messages"][:place])


def _deltas(block, split):
    if use := block.get("toolUse"):
        return [{"toolUse": {"input": piece}} for piece in split(json.dumps(use["input"]))]
    if "text" in block:
        return [{"text": piece} for piece in split(block["text"])]
    thought = block["reasoningContent"]["reasoningText"]
    return [{"reasoningContent": {key: value}} for key, value in thought.items()]


def _frame(message_type, kind, payload):
    """AWS's event stream: two lengths, their checksum, string headers, a payload, a checksum."""
    named = {":message-type": message_type, f":{message_type}-type": kind}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    content = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(content), len(headers))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + content
    return frame + struct.pack(">I", zlib.crc32(frame))
