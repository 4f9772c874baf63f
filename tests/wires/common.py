"""What the wire formats share."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

SSE = "text/event-stream"
THOUGHT = "Let me see."


@dataclass
class Reply:
    """A scripted turn, on its way to being written in some format."""

    raw: Any
    request: Any
    number: int
    read: int
    written: int
    split: Callable[[str], list[str]]

    @property
    def text(self):
        return self.raw.message.get("content") or ""

    @property
    def thought(self):
        return self.raw.message.get("reasoning_content", THOUGHT)

    @property
    def calls(self):
        made = self.raw.message.get("tool_calls", ())
        return [(c["id"], c["function"]["name"], c["function"]["arguments"]) for c in made]

    def ending(self, **own_words):
        """Its `finish_reason` in a provider's words, unless it is given in them."""
        return own_words.get(self.raw.finish_reason, self.raw.finish_reason)


def raw_call(name, arguments, id="call_1"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool_result(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def text_in(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content


def event(data, named=False):
    return (f"event: {data['type']}\n" if named else "") + f"data: {json.dumps(data)}\n\n"


def without_cache_marks(value):
    if isinstance(value, list):
        return [without_cache_marks(part) for part in value if part != CACHE_POINT]
    if isinstance(value, dict):
        return {k: without_cache_marks(v) for k, v in value.items() if k != "cache_control"}
    return value


CACHE_POINT = {"cachePoint": {"type": "default"}}


def signature(*prefix):
    """Binds a block of Claude's thinking to all that came before it."""
    written = json.dumps(without_cache_marks(list(prefix)), sort_keys=True)
    return hashlib.sha256(written.encode()).hexdigest()


def problem_with(messages, tools):
    """What no provider takes."""
    if any(message["role"] == "system" for message in messages[1:]):
        return "a system message must come first, and only once"
    owed, seen = [], set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in owed:
                return "a tool result has no call"
            owed.remove(message["tool_call_id"])
            continue
        if owed:
            return "a tool call has no result"
        if not message.get("content") and not message.get("tool_calls"):
            return "a message is empty"
        for call in message.get("tool_calls", ()):
            if not call["id"] or call["id"] in seen:
                return "a call's id is missing or repeated"
            if not isinstance(json.loads(call["function"]["arguments"]), dict):
                return "a call's arguments are no object"
            seen.add(call["id"])
            owed.append(call["id"])
    names = [tool["name"] for tool in tools if "name" in tool]  # some of a provider's own have none
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w-]{1,64}", n) for n in names):
        return "a tool's name is repeated or invalid"
    if owed or messages[-1]["role"] == "assistant":
        return "the history does not end with a user's message or a tool result"
    return None
