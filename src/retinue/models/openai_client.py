"""`ChatOpenAI` as Retinue builds it, on a connection pool of its own."""

from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatResult
from langchain_core.runnables.config import RunnableConfig
from pydantic import SecretStr

from retinue.core.callbacks import inherited_handlers
from retinue.models.completions import PlainCompletions
from retinue.models.openai_chat import CompatibleChat
from retinue.models.transport import http_client


class BuiltChat(CompatibleChat):
    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **options: Any
    ) -> AIMessage:
        """With no callback, tracer or cache to serve, LangChain's layers have nothing to do."""
        heard = inherited_handlers() != [] or (config or {}).get("callbacks")
        if heard or get_llm_cache() is not None:
            return await super().ainvoke(input, config, **options)
        result = await self._agenerate(self._convert_input(input).to_messages(), **options)
        reply, about = result.generations[0].message, result.generations[0].generation_info
        assert isinstance(reply, AIMessage)
        reply.response_metadata = {
            **(result.llm_output or {}),
            **(about or {}),
            **reply.response_metadata,
        }
        return reply

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **options: Any,
    ) -> ChatResult:
        """`ChatOpenAI` would read the reply on a thread, which costs more than the reading."""
        payload = self._get_request_payload(messages, stop=stop, **options)
        if "messages" not in payload or self._uses_gateway:
            return await super()._agenerate(messages, stop, run_manager, **options)
        return self._create_chat_result(await self.async_client.whole_reply(payload))


def build_chat(model: str, url: str | None, key: str, concurrency: int | None) -> BuiltChat:
    http = http_client(concurrency)
    chat = BuiltChat(
        model=model,
        base_url=url,
        api_key=SecretStr(key),
        max_retries=0,
        stream_usage=True,
        require_finish_signal=True,
        use_responses_api=False if url else None,
        # The default client is shared by the process, and breaks once its first loop closes.
        http_async_client=http,
        client="none",  # else it builds a blocking client too, which nothing calls
        http_socket_options=(),
    )
    chat.async_client = PlainCompletions(chat.root_async_client, http)
    return chat
