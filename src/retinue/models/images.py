"""Putting the images of tools' results into a request, where its provider takes them."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from retinue.core.images import MAX_IMAGES, Image
from retinue.models.prompt import Prompt

# On Chat Completions and at Ollama, only a user's message can hold an image. Gemini's
# class would put one between the results.
_ONLY_FROM_USERS = ("openai", "ollama", "groq", "deepseek", "google")
_CANNOT_SEE = "\n[You cannot see images. Say so if the answer depends on them.]"


def results_with_images(messages: Sequence[BaseMessage]) -> dict[str, list[Image]]:
    """By call id. The older ones go all at once, so that most turns leave the start as it was."""
    shown: dict[str, list[Image]] = {}
    for message in messages:
        if isinstance(message, ToolMessage) and message.artifact:
            if sum(map(len, shown.values())) + len(message.artifact) > MAX_IMAGES:
                shown = {}
            shown[message.tool_call_id] = message.artifact
    return shown


def with_images(prompt: Prompt, kind: str, *, sees: bool) -> Sequence[BaseMessage]:
    if not prompt.images:
        return prompt.messages
    messages: list[BaseMessage] = []
    for _, group in groupby(prompt.messages, type):
        moved: list[Any] = []
        for message in group:
            call = getattr(message, "tool_call_id", "")
            if images := prompt.images.get(call):
                content: Any = message.content
                if not sees:
                    content += _CANNOT_SEE
                elif kind in _ONLY_FROM_USERS:
                    moved += [_text(f"From the result of the tool call {call}:"), *images]
                else:
                    content = [_text(content), *images]
                message = message.model_copy(update={"content": content})
            messages.append(message)
        if moved:
            messages.append(HumanMessage(moved))
    return messages


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
