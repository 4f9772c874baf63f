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
_LEFT_OUT = f"\n[Not shown here, since a prompt holds {MAX_IMAGES} images. Call again to see it.]"


def results_with_images(messages: Sequence[BaseMessage]) -> dict[str, list[Image]]:
    """The images to show, by call id, and none for a call whose images are left out.

    Those of older turns go all at once, so that most turns leave the start as it was.
    """
    shown: dict[str, list[Image]] = {}
    room = MAX_IMAGES
    for _, group in groupby(messages, type):
        turn = [m for m in group if isinstance(m, ToolMessage) and m.artifact]
        if sum(len(result.artifact) for result in turn) > room:
            shown, room = {call: [] for call in shown}, MAX_IMAGES
        for result in turn:
            shown[result.tool_call_id] = result.artifact if len(result.artifact) <= room else []
            room -= len(shown[result.tool_call_id])
    return shown


def with_images(prompt: Prompt, kind: str, *, sees: bool) -> Sequence[BaseMessage]:
    if not prompt.images:
        return prompt.messages
    messages: list[BaseMessage] = []
    for _, group in groupby(prompt.messages, type):
        moved: list[Any] = []
        for message in group:
            call = getattr(message, "tool_call_id", "")
            if (images := prompt.images.get(call)) is not None:
                content: Any = message.content
                if not sees:
                    content += _CANNOT_SEE
                elif not images:
                    content += _LEFT_OUT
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
