"""The embedded model as a LangChain chat model."""

import asyncio
import contextlib
import json
import uuid
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.language_models.chat_models import agenerate_from_stream, generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from retinue.core.errors import ConfigError, missing_extra
from retinue.core.threads import in_thread, iterate
from retinue.models.local import weights
from retinue.models.local.job import Call
from retinue.models.local.runtime import Session
from retinue.models.local.turn import take_turn
from retinue.models.prompt import current_situation

_PACKAGES = ("xllamacpp", "gguf", "huggingface_hub")


class LocalChat(BaseChatModel):
    """A GGUF model on this machine. It is fetched and loaded at the first call, once a process."""

    source: str | None = None
    """A GGUF file's path, or OWNER/REPO/FILE on the Hugging Face hub; None for the default."""

    def __init__(self, source: str | None = None, **fields: Any) -> None:
        if not all(map(find_spec, _PACKAGES)):
            missing = missing_extra("The embedded model", "local")
            raise ConfigError(f"{missing}. Or use another: set OPENAI_API_KEY or RETINUE_MODEL.")
        if source:
            weights.check(source)
        super().__init__(**fields)
        self.source = source

    @property
    def _llm_type(self) -> str:
        return "retinue-local"

    @property
    def model_name(self) -> str:
        return self.source or weights.DEFAULT

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | BaseTool],
        *,
        tool_choice: str | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        schemas = [convert_to_openai_tool(tool) for tool in tools]
        return self.bind(tools=schemas, tool_choice=tool_choice, **kwargs)

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return generate_from_stream(self._stream(messages, *args, **kwargs))

    async def _agenerate(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> ChatResult:
        return await agenerate_from_stream(self._astream(messages, *args, **kwargs))

    def _stream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        return iterate(self._astream(messages, *args, **kwargs))

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> AsyncGenerator[ChatGenerationChunk, None]:
        loop = asyncio.get_running_loop()
        pieces: asyncio.Queue[str | None] = asyncio.Queue()

        def emit(text: str) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed: nobody is listening
                loop.call_soon_threadsafe(pieces.put_nowait, text)

        session = Session(self.model_name, emit)
        options = {"situation": current_situation.get(), **kwargs}
        work = asyncio.ensure_future(in_thread(take_turn, session, messages, stop or [], options))
        work.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while (text := await pieces.get()) is not None:
                yield ChatGenerationChunk(message=AIMessageChunk(content=text))
            yield _last_chunk(session, work.result())
        finally:
            session.abandoned.set()
            work.cancel()


def _last_chunk(session: Session, call: Call | None) -> ChatGenerationChunk:
    calls = []
    if call:
        id = f"call_{uuid.uuid4().hex[:12]}"
        calls = [tool_call_chunk(name=call.name, args=json.dumps(call.arguments), id=id, index=0)]
    reason = "length" if session.cut_off else "tool_calls" if call else "stop"
    return ChatGenerationChunk(
        message=AIMessageChunk(
            content="",
            tool_call_chunks=calls,
            usage_metadata={
                "input_tokens": session.input_tokens,
                "output_tokens": session.output_tokens,
                "total_tokens": session.input_tokens + session.output_tokens,
            },
            response_metadata={"finish_reason": reason, "model_name": session.source},
            chunk_position="last",
        )
    )
