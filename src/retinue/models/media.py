"""Putting images and PDFs into a request, where its provider takes them."""

import base64
from collections.abc import Container, Iterator, Sequence
from itertools import groupby
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from retinue.core.media import MAX_IN_RESULTS, PDF, Media
from retinue.models.prompt import Prompt, PromptMedia

OPENING = "retinue_media"
"""The key of the opening message's media: in its `response_metadata`, and in `Prompt.media`."""

# On Chat Completions and at Ollama, only a user's message can hold an image. Gemini's
# class would put one between the results.
_ONLY_FROM_USERS = ("openai", "ollama", "groq", "deepseek", "google")
_CANNOT_SEE = "\n[You cannot see images. Say so if the answer depends on them.]"
_CANNOT_OPEN = "\n[You cannot open the attached link. Say so if the answer depends on it.]"
_LEFT_OUT = f"\n[Not shown here, since a prompt holds {MAX_IN_RESULTS}. Call again to see it.]"


def media_in(messages: Sequence[BaseMessage]) -> dict[str, list[Media]]:
    """What to show with each message that has any, which is none if there is no room for it.

    Those of older turns go all at once, so that most turns leave the start as it was.
    """
    shown: dict[str, list[Media]] = {}
    room = MAX_IN_RESULTS
    for _, group in groupby(messages, type):
        turn = [m for m in group if isinstance(m, ToolMessage) and m.artifact]
        if sum(len(result.artifact) for result in turn) > room:
            shown, room = {call: [] for call in shown}, MAX_IN_RESULTS
        for result in turn:
            shown[result.tool_call_id] = result.artifact if len(result.artifact) <= room else []
            room -= len(shown[result.tool_call_id])
    for message in (each for each in messages if OPENING in each.response_metadata):
        shown[OPENING] = message.response_metadata[OPENING]
    return shown


def feature_of(media: Media) -> str:
    is_a_file = media.media_type == PDF or (media.block and media.block["type"] != "image")
    return "pdfs" if is_a_file else "images"


def with_media(prompt: Prompt, kind: str, takes: Container[str]) -> Sequence[BaseMessage]:
    """Put media into the messages, if the model `takes` "images" or "pdfs". Blocks."""
    if not prompt.media:
        return prompt.messages
    messages: list[BaseMessage] = []
    for _, group in groupby(prompt.messages, type):
        moved: list[Any] = []
        for message in group:
            is_opening = OPENING in message.response_metadata
            key = OPENING if is_opening else getattr(message, "tool_call_id", "")
            if (media := prompt.media.get(key)) is not None:
                seen = [m for m in media if feature_of(m.media) in takes and not m.only_as_text]
                notes = dict.fromkeys(_in_words(each) for each in media if each not in seen)
                text = message.text + "".join(notes if media else [_LEFT_OUT])
                blocks = [block for each in seen for block in _blocks(each, is_opening)]
                has_a_pdf = any(block["type"] == "file" for block in blocks)
                if blocks and not is_opening and (kind in _ONLY_FROM_USERS or has_a_pdf):
                    moved += [_text(f"From the result of the tool call {key}:"), *blocks]
                    blocks = []
                content = [_text(text), *blocks] if blocks else text
                message = message.model_copy(update={"content": content, "response_metadata": {}})
            messages.append(message)
        if moved:
            messages.append(HumanMessage(moved))
    return messages


def _blocks(shown: PromptMedia, named: bool) -> Iterator[dict[str, Any]]:
    media = shown.media
    if media.block:
        yield dict(media.block)
        return
    if named and media.name:
        yield _text(f"\n\n{media.name}:")
    content = {"base64": base64.b64encode(shown.read()).decode(), "mime_type": media.media_type}
    if media.media_type == PDF:  # Bedrock takes few characters in a name, and each name once
        yield {"type": "file", **content, "filename": f"{media.digest[:12]}.pdf"}
    else:
        yield {"type": "image", **content}


def _in_words(shown: PromptMedia) -> str:
    if shown.media.media_type == PDF and not shown.media.block:
        return f"\n\nThe text of {shown.media.name or 'the PDF'}:\n{shown.text()}"
    return _CANNOT_SEE if feature_of(shown.media) == "images" else _CANNOT_OPEN


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
