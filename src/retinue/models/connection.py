"""A model that is ready to call: its client, its load, its health and its price."""

import asyncio
import logging
import os
from collections.abc import Callable, Container
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from pydantic import SecretStr

from retinue.core.agent import Endpoint
from retinue.core.balance import Candidate
from retinue.core.errors import ConfigError
from retinue.core.events import ModelReplied
from retinue.core.threads import in_thread
from retinue.models.bounds import Meter
from retinue.models.cancelling import cancellable, stop_if_cancelled
from retinue.models.prompt import Prompt, current_situation
from retinue.models.providers import adopt, base_url, build_model, split_name
from retinue.models.replies import read_reply

logger = logging.getLogger("retinue")

_PIECES_IN_A_ROW = 100  # a stream that never has to wait would keep timers from firing


class Connection(Candidate):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint.concurrency, endpoint.rate)
        self.endpoint = endpoint
        model = endpoint.model
        if isinstance(model, str):
            self.provider, self.model_name = split_name(model)
            self.name = model.strip()
        elif isinstance(model, Runnable) and hasattr(_unbound(model), "bind_tools"):
            inner = _unbound(model)
            self.provider, self._adopted = "", adopt(model)
            self.model_name = str(getattr(inner, "model_name", None) or getattr(inner, "model", ""))
            self.name = self.model_name or type(inner).__name__
        else:
            raise ConfigError(
                f'a model is a LangChain chat model, "provider:NAME" or "local", not {model!r}'
            )
        self._clients: dict[asyncio.AbstractEventLoop, asyncio.Future[BaseChatModel]] = {}
        self._warned = False

    @property
    def embedded(self) -> bool:
        return self.provider == "local"

    @property
    def priced(self) -> bool:
        """Whether it has a price of its own, or its provider's list price can be taken to apply."""
        own_server = (
            base_url(self.endpoint) if self.provider == "openai" else self.endpoint.base_url
        )
        return bool(self.endpoint.price or (self.provider and not own_server))

    @property
    def calls_tools(self) -> bool:
        model = _unbound(self.endpoint.model)
        return getattr(type(model), "bind_tools", None) is not BaseChatModel.bind_tools

    def api_keys(self) -> list[str]:
        """The API keys that it may hold, to be kept out of the journal."""
        held = getattr(_unbound(self.endpoint.model), "__dict__", {}).values()
        keys = [value.get_secret_value() for value in held if isinstance(value, SecretStr)]
        return [*keys, os.environ.get(self.endpoint.api_key_env or "", "")]

    async def client(self) -> Any:
        """The chat model. One that is named gets a client for each event loop."""
        if not self.provider:
            return self._adopted
        loop = asyncio.get_running_loop()
        building = self._clients.get(loop)
        if building is None or (building.done() and (building.cancelled() or building.exception())):
            self._clients = {key: c for key, c in self._clients.items() if not key.is_closed()}
            building = self._clients[loop] = loop.create_task(self._build())
        return building.result() if building.done() else await asyncio.shield(building)

    async def _build(self) -> BaseChatModel:
        model = await in_thread(build_model, self.endpoint)
        if self.provider == "openai":
            from retinue.models.transport import close_with

            await close_with(model, model.http_async_client)  # type: ignore[attr-defined]
        return model

    async def complete(
        self, prompt: Prompt, on_token: Callable[[str], None] | None, used_ids: Container[str]
    ) -> ModelReplied:
        return read_reply(await cancellable(self._ask(prompt, on_token)), prompt, used_ids)

    async def _ask(self, prompt: Prompt, on_token: Callable[[str], None] | None) -> AIMessage:
        model = await self.client()
        current_situation.set(situation := prompt.situation)  # for this call's own task
        extras: dict[str, Any] = {}
        if prompt.tools and self.provider == "openai":  # they are in its form already
            extras["tools"] = list(prompt.tools)
        elif prompt.tools and self.calls_tools:
            model = model.bind_tools(prompt.tools)
        elif prompt.tools and not self._warned:
            self._warned = True
            logger.warning("%s cannot call tools, so it can neither hand off nor ask.", self.name)
        config: RunnableConfig = {
            "run_name": situation.agent,
            "metadata": {"retinue_agent": situation.agent, "retinue_task": situation.task},
        }
        if on_token is None:
            reply: AIMessage = await model.ainvoke(prompt.messages, config, **extras)
            return reply
        chunks, meter = [], Meter()
        async with aclosing(model.astream(prompt.messages, config, **extras)) as stream:
            async for chunk in stream:
                stop_if_cancelled()
                meter.count_chunk(chunk)
                chunks.append(chunk)
                if text := chunk.text:
                    on_token(str(text))
                if len(chunks) % _PIECES_IN_A_ROW == 0:
                    await asyncio.sleep(0)
        if isinstance(chunks[0], AIMessageChunk):
            return add_ai_message_chunks(*chunks)
        return chunks[0]  # type: ignore[no-any-return]


def _unbound(model: Any) -> Any:
    return _unbound(model.bound) if isinstance(model, RunnableBinding) else model


class Connections:
    """Agents that name the same model share one connection, and with it its limits."""

    def __init__(self) -> None:
        self._known: dict[object, Connection] = {}

    def pool(self, model: Any) -> list[Connection]:
        options = model if isinstance(model, list | tuple) else [model]
        if not options:
            raise ConfigError("a list of models needs at least one")
        return [self._connect(option) for option in options]

    def _connect(self, option: Any) -> Connection:
        if isinstance(option, dict):
            option = Endpoint(**option)
        endpoint = option if isinstance(option, Endpoint) else Endpoint(option)
        named = isinstance(endpoint.model, str)
        key = endpoint if named else replace(endpoint, model=id(endpoint.model))
        if key not in self._known:
            self._known[key] = Connection(endpoint)
        return self._known[key]
