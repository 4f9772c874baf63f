"""OpenAI's Responses API, by its SDK's types. The model reasons before every reply."""

from wires import chat
from wires.common import SSE, event, raw_call, text_in, tool_result
from wires.openai_schemas import schema_problem

STREAM = SSE
_ONLY_ON_CHAT = {"messages", "response_format", "max_tokens", "max_completion_tokens", "stop"}
_ONLY_ON_CHAT |= {"reasoning_effort", "seed", "n"}
_FIELDS = {
    "message": {"role", "content", "phase"},
    "reasoning": {"summary", "content", "encrypted_content"},
    "function_call": {"call_id", "name", "arguments"},
    "function_call_output": {"call_id", "output"},
}


def history(body):
    messages = []
    for item in body["input"]:
        if item["type"] == "function_call_output":
            messages.append(tool_result(item["call_id"], item["output"]))
        elif item.get("role", "assistant") != "assistant":
            messages.append({"role": item["role"], "content": text_in(item["content"])})
        else:
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            if item["type"] == "message":
                messages[-1]["content"] += text_in(item["content"])
            elif item["type"] == "function_call":
                made = raw_call(item["name"], item["arguments"], item["call_id"])
                messages[-1].setdefault("tool_calls", []).append(made)
    return messages


def tools(body):
    return body.get("tools", [])


def problem(request):
    body, items = request.body, request.body["input"]
    if unknown := body.keys() & _ONLY_ON_CHAT:
        return f"Unknown parameter: '{min(unknown)}'"
    thoughts = {item["id"][3:] for item in items if item["type"] == "reasoning"}
    for item, following in zip(items, [*items[1:], {}], strict=True):
        id = item.get("id", "")
        if unknown := item.keys() - _FIELDS[item["type"]] - {"type", "id", "status"}:
            return f"Unknown parameter: 'input.{min(unknown)}'"
        if id.startswith("fc_") and id.split("_")[1] not in thoughts:
            return f"Item '{id}' was provided without its required 'reasoning' item."
        if item["type"] != "reasoning":
            continue
        if body.get("store") is False and "encrypted_content" not in item:
            return f"Item '{id}' not found. Items are not persisted when `store` is set to false."
        if item.get("encrypted_content") not in (None, _sealed(body, id)):
            return f"The encrypted content for item {id} could not be verified."
        if following.get("type") != "function_call" and following.get("role") != "assistant":
            return f"Item '{id}' was provided without its required following item."
    return schema_problem(tools(body), body.get("text", {}).get("format", {}))


def whole(reply):
    ending = reply.ending(stop="completed", tool_calls="completed", length="max_output_tokens")
    response = _response(reply.number, reply.request.body["model"], ending, [*_items(reply)])
    if ending not in ("completed", "failed", "cancelled", None):
        response |= {"status": "incomplete", "incomplete_details": {"reason": ending}}
    if reply.raw.usage:
        response["usage"] = {
            "input_tokens": reply.read,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": reply.written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.read + reply.written,
        }
    return response


def stream(reply):
    response = whole(reply)
    begun = response | {"status": "in_progress", "output": [], "usage": None}
    events = [("created", {"response": begun})]
    for place, item in enumerate(response["output"]):
        at = {"output_index": place}
        empty = {key: type(item[key])() for key in item.keys() & {"content", "arguments"}}
        events.append(("output_item.added", at | {"item": item | empty}))
        about = at | {"item_id": item["id"]}
        events += [(kind, about | fields) for kind, fields in _pieces(item, reply.split)]
        events.append(("output_item.done", at | {"item": item}))
    if response["status"]:
        events.append((response["status"], {"response": response}))
    return [
        event({"type": f"response.{kind}", "sequence_number": n, **fields}, named=True)
        for n, (kind, fields) in enumerate(events)
    ]


def error(refusal):
    if not refusal.inside_a_200:
        return chat.error(refusal)
    return _response(0, "any", "failed", []) | chat.error(refusal)


def error_frame(refusal):
    return event({"type": "response.failed", "response": error(refusal)}, named=True)


def _response(number, model, status, output):
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": model}
    return head | {"status": status, "output": output, "error": None}


def _sealed(body, id):
    return f"{id} sealed for {body['model']}"


def _items(reply):
    body, message, number = reply.request.body, reply.raw.message, reply.number
    thought = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
    if "reasoning.encrypted_content" in body.get("include", ()):
        thought["encrypted_content"] = _sealed(body, thought["id"])
    yield thought
    for key, phase in [
        ("commentary", "commentary"),
        ("content", "final_answer"),
        ("refusal", None),
    ]:
        if text := message.get(key):
            said = {"type": "output_text", "text": text, "annotations": [*_citations(message)]}
            content = [said if phase else {"type": "refusal", "refusal": text}]
            head = {"type": "message", "id": f"msg_{number}_{key}", "role": "assistant"}
            yield head | {"status": "completed", "phase": phase, "content": content}
    for n, (id, name, arguments) in enumerate(reply.calls):
        head = {"type": "function_call", "id": f"fc_{number}_{n}", "status": "completed"}
        yield head | {"call_id": id, "name": name, "arguments": arguments}


def _citations(message):
    for title, url in message.get("sources", ()):
        yield {"type": "url_citation", "title": title, "url": url, "start_index": 0, "end_index": 1}


def _pieces(item, split):
    if isinstance(item.get("arguments"), str):
        yield from (
            ("function_call_arguments.delta", {"delta": p}) for p in split(item["arguments"])
        )
        yield "function_call_arguments.done", {"arguments": item["arguments"]}
    for part in item.get("content", ()):
        key = "refusal" if part["type"] == "refusal" else "text"
        for piece in split(part[key]):
            yield f"{part['type']}.delta", {"content_index": 0, "delta": piece}
        for place, note in enumerate(part.get("annotations", ())):
            about = {"content_index": 0, "annotation_index": place, "annotation": note}
            yield "output_text.annotation.added", about
        yield f"{part['type']}.done", {"content_index": 0, key: part[key]}
