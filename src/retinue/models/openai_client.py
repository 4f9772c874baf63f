"""`ChatOpenAI` as Retinue builds it: plain JSON in and out, on a connection pool of its own."""

import json
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult
from openai import AsyncOpenAI, AsyncStream, RequestOptions
from openai.resources.chat import AsyncCompletions
from pydantic import SecretStr

from retinue.models.openai_chat import CompatibleChat
from retinue.models.transport import http_client


class BuiltChat(CompatibleChat):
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
        return self._create_chat_result(await self.async_client.create(**payload))


def build_chat(model: str, url: str | None, key: str, concurrency: int | None) -> BuiltChat:
    chat = BuiltChat(
        model=model,
        base_url=url,
        api_key=SecretStr(key),
        max_retries=0,
        stream_usage=True,
        require_finish_signal=True,
        use_responses_api=False if url else None,
        # The default client is shared by the process, and breaks once its first loop closes.
        http_async_client=http_client(concurrency),
        http_socket_options=(),
    )
    chat.async_client = _PlainCompletions(chat.root_async_client)
    return chat


class _PlainCompletions(AsyncCompletions):
    """LangChain writes JSON and reads JSON, so the SDK's typed forms of both would be wasted."""

    def __init__(self, client: AsyncOpenAI) -> None:
        super().__init__(client)
        base = client.base_url
        self._url = str(base.copy_with(raw_path=base.raw_path + b"chat/completions"))

    async def create(self, *, extra_headers: Any = None, **body: Any) -> Any:
        options = RequestOptions(headers=extra_headers or {}, security={"bearer_auth": True})
        reply = await self._client.post(
            self._url,
            body=body,
            options=options,
            cast_to=object,
            stream=bool(body.get("stream")),
            stream_cls=AsyncStream[object],
        )
        if isinstance(reply, str):  # some servers do not say that their JSON is JSON
            with suppress(ValueError):
                return json.loads(reply)
        return reply
