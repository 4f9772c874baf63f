"""OpenAI's messages as a transcript."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage

from retinue.core.errors import InputError
from retinue.server.chat.transcript import ChatTranscript, check_length
from retinue.server.openai.parameters import CompletionMessage


def transcript_of(messages: Sequence[CompletionMessage]) -> ChatTranscript:
    check_length(messages)
    return ChatTranscript([_message(each) for each in messages])


def _message(message: CompletionMessage) -> AnyMessage:
    given = message.content or ""
    parts = [{"type": "text", "text": given}] if isinstance(given, str) else given
    blocks: list[Any] = [_block(part) for part in parts]
    if message.role == "user":
        return HumanMessage(blocks)
    if any(block["type"] != "text" for block in blocks):
        raise InputError(f"Only a user's message can have files, and this is the {message.role}'s.")
    text = "\n".join(block["text"] for block in blocks)
    if message.role in ("system", "developer"):
        return SystemMessage(text)
    # The results of another model's calls were part of how that model answered.
    return AIMessage(text if message.role == "assistant" else f"(A tool gave: {text})")


def _block(part: dict[str, Any]) -> dict[str, Any]:
    """The part as one of LangChain's standard content blocks."""
    match part:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            if not url.startswith("data:"):
                raise InputError("This server fetches no URL. Send image_url as a data: URL.")
            return {"type": "image", "url": url}
        case {"type": "file", "file": {"file_data": str(data)} as file}:
            source = "url" if data.startswith("data:") else "base64"
            return {"type": "file", source: data, "filename": str(file.get("filename") or "")}
        case {"type": "file", "file": {"file_id": _}}:
            raise InputError("This server has no file_id. Send the file's bytes as file_data.")
    raise InputError(
        f"A message has a part of the type {str(part.get('type'))[:40]!r} that cannot be read. "
        "Send text with its text, image_url with its url, or file with its file_data."
    )
