"""`ChatOpenAI`, made to cope with the ways in which compatible servers differ from OpenAI."""

from collections.abc import AsyncIterator
from typing import Any

from langchain_core.exceptions import ModelAPIError
from langchain_core.messages import AIMessage, AIMessageChunk, ToolCallChunk
from langchain_core.messages.tool import invalid_tool_call, tool_call
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI

from retinue.core.text import as_json
from retinue.models.repair import read_arguments

# DeepSeek, vLLM, Ollama, llama.cpp, OpenRouter and Gemini each want theirs back as it came.
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_CALL_EXTRAS = "tool_call_extras"


class CompatibleChat(ChatOpenAI):
    def _get_request_payload(self, input_: Any, **options: Any) -> dict[str, Any]:
        payload = super()._get_request_payload(input_, **options)
        if "messages" not in payload:  # the Responses API keeps its reasoning in the content
            return payload
        messages = self._convert_input(input_).to_messages()
        for message, sent in zip(messages, payload["messages"], strict=True):
            kept = message.additional_kwargs
            sent |= {field: kept[field] for field in _REASONING if field in kept}
            for call, extra in zip(
                sent.get("tool_calls", ()), kept.get(_CALL_EXTRAS, ()), strict=False
            ):
                call |= extra
        return payload

    def _create_chat_result(self, response: Any, generation_info: Any = None) -> ChatResult:
        if not isinstance(response, dict) and hasattr(response, "model_dump"):
            response = response.model_dump(warnings=False)
        choices = response.get("choices") if isinstance(response, dict) else None
        raw = [choice.get("message") for choice in choices or ()]
        if isinstance(response, dict) and not response.get("error") and not (raw and all(raw)):
            raise ModelAPIError("its reply has no message")
        calls = [message.pop("tool_calls", None) or [] for message in raw]
        for message in raw:
            message["role"] = "assistant"
        result = super()._create_chat_result(response, generation_info)
        for generation, message, own_calls in zip(result.generations, raw, calls, strict=True):
            assert isinstance(generation.message, AIMessage)
            generation.message.additional_kwargs |= _to_send_back(message, own_calls)
            _read_calls(own_calls, generation.message)
        return result

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], default_chunk_class: type, base_generation_info: Any
    ) -> ChatGenerationChunk | None:
        delta = (chunk.get("choices") or [{}])[0].get("delta") or {}
        calls = [call for call in delta.get("tool_calls") or () if call.get("function")]
        for call in calls:
            if isinstance(call["function"].get("arguments"), dict):
                call["function"]["arguments"] = as_json(call["function"]["arguments"])
            call["id"] = call.get("id") and str(call["id"])
            call.setdefault("index", None)
        delta["tool_calls"] = calls
        made = super()._convert_chunk_to_generation_chunk(
            chunk, default_chunk_class, base_generation_info
        )
        if made:
            opened = [call for call in calls if call["function"].get("name")]
            made.message.additional_kwargs |= _to_send_back(delta, opened)
            if delta.get("refusal"):
                made.message.additional_kwargs["refusal"] = delta["refusal"]
        return made

    async def _astream(self, *args: Any, **options: Any) -> AsyncIterator[ChatGenerationChunk]:
        usage, chunks, calls = None, 0, _CallsInAStream()
        async for chunk in super()._astream(*args, **options):
            chunks += 1
            if isinstance(message := chunk.message, AIMessageChunk):
                # Some servers put a running total on every chunk. Only the last one counts.
                usage, message.usage_metadata = message.usage_metadata or usage, None
                for piece in message.tool_call_chunks:
                    calls.place(piece)
            yield chunk
        if not chunks:
            self.disable_streaming = True
            raise ModelAPIError("it does not stream, so it will be asked for whole replies")
        if usage:
            yield ChatGenerationChunk(message=AIMessageChunk(content="", usage_metadata=usage))


class _CallsInAStream:
    """Numbers the pieces of calls, for servers that leave out the index or repeat the name."""

    def __init__(self) -> None:
        self._latest: dict[int | None, tuple[int, str | None]] = {}
        self._opened = 0

    def place(self, piece: ToolCallChunk) -> None:
        given, id = piece["index"], piece["id"]
        number, known_id = self._latest.get(given, (None, None))
        is_whole = str(piece["args"]).startswith("{") and str(piece["args"]).endswith("}")
        if number is None or (piece["name"] and (id != known_id if id else is_whole)):
            number, self._opened = self._opened, self._opened + 1
            self._latest[given] = number, id
        else:
            piece["name"] = piece["id"] = None
        piece["index"] = number


def without_retries(model: ChatOpenAI) -> ChatOpenAI:
    """A copy of a user's model that leaves retrying to Retinue."""
    client = model.root_async_client.with_options(max_retries=0)
    copy = model.model_copy(
        update={"root_async_client": client, "async_client": client.chat.completions}
    )
    if type(copy) is ChatOpenAI:
        object.__setattr__(copy, "__class__", CompatibleChat)
    return copy


def _to_send_back(message: dict[str, Any], calls: list[dict[str, Any]]) -> dict[str, Any]:
    kept = {field: message[field] for field in _REASONING if message.get(field) is not None}
    if any(call.get("extra_content") for call in calls):
        kept[_CALL_EXTRAS] = [
            {k: call[k] for k in ["extra_content"] if call.get(k)} for call in calls
        ]
    return kept


def _read_calls(calls: list[dict[str, Any]], into: AIMessage) -> None:
    for call in calls:
        name, written = (call.get("function", {}).get(key) for key in ("name", "arguments"))
        id = str(call.get("id") or "")
        try:
            into.tool_calls.append(tool_call(name=name or "", args=read_arguments(written), id=id))
        except ValueError:
            text = written if isinstance(written, str) else as_json(written)
            into.invalid_tool_calls.append(invalid_tool_call(name=name, args=text, id=id))
