"""Gemini's generateContent, by its SDK's types. The first call of each reply is signed."""

import json

from wires.common import SSE, event, raw_call, text_in, tool_result

STREAM = SSE
SIGNATURE = "c2lnbmVk"


def history(body):
    messages = [{"role": "system", "content": text_in(body["systemInstruction"]["parts"])}]
    owed = []  # results pair up with calls by their order
    for place, content in enumerate(body["contents"]):
        parts, calls = content["parts"], []
        for part in parts:
            if made := part.get("functionCall"):
                owed.append(id := f"{place}.{len(calls)}")
                calls.append(raw_call(made["name"], json.dumps(made.get("args", {})), id))
            elif result := part.get("functionResponse"):
                said = result["response"].get("output", json.dumps(result["response"]))
                messages.append(tool_result(owed.pop(0) if owed else None, said))
        if not parts or not all("functionResponse" in part for part in parts):
            role = "assistant" if content["role"] == "model" else "user"
            text = text_in([part for part in parts if not part.get("thought")])
            messages.append({"role": role, "content": text, "tool_calls": calls})
    return messages


def tools(body):
    return [each for tool in body.get("tools", ()) for each in tool["functionDeclarations"]]


def problem(request):
    for content in reversed(request.body["contents"]):
        if content["role"] == "user" and any("text" in part for part in content["parts"]):
            break  # only the turn under way is checked
        calls = [part for part in content["parts"] if "functionCall" in part]
        if calls and "thoughtSignature" not in calls[0]:
            return "Function call is missing a thought_signature in functionCall parts."
    return None


def whole(reply):
    return _response(reply, [*_parts(reply, lambda text: [text] if text else [])], last=True)


def stream(reply):
    *early, last = [[part] for part in _parts(reply, reply.split)]
    chunks = [*(_response(reply, parts) for parts in early), _response(reply, last, last=True)]
    return [event(chunk) for chunk in chunks]


def error(refusal):
    about = {"code": refusal.status, "message": refusal.message, "status": refusal.code}
    return {"error": about | refusal.details}


def error_frame(refusal):
    return event(error(refusal))


def _parts(reply, split):
    yield {"text": reply.thought, "thought": True}
    yield from ({"text": piece} for piece in split(reply.text))
    for place, (_, name, arguments) in enumerate(reply.calls):
        signed = {} if place else {"thoughtSignature": SIGNATURE}
        yield {"functionCall": {"name": name, "args": json.loads(arguments)}, **signed}


def _response(reply, parts, last=False):
    written = reply.written if last else 0
    usage = {"promptTokenCount": reply.read, "candidatesTokenCount": written}
    response = {
        "modelVersion": reply.request.path.rpartition("/")[2].partition(":")[0],
        "usageMetadata": usage | {"totalTokenCount": reply.read + written},
    }
    if blocked := reply.raw.message.get("blockReason"):
        return response | {"promptFeedback": {"blockReason": blocked}}
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
    if last and (ending := reply.ending(stop="STOP", tool_calls="STOP", length="MAX_TOKENS")):
        candidate["finishReason"] = ending
    return response | {"candidates": [candidate]}
