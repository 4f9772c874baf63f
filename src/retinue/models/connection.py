"""A model that is ready to call: its client, its load, its health and its price."""

import asyncio
import hashlib
import json
import logging
import os
import re
from collections.abc import Callable, Container, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs, var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM
from pydantic import SecretStr

from retinue.core.agent import Endpoint
from retinue.core.balance import Candidate
from retinue.core.callbacks import without_streams
from retinue.core.credentials import secrets_in_settings
from retinue.core.errors import ConfigError
from retinue.core.events import ModelReplied
from retinue.core.pace import Pace
from retinue.core.threads import in_thread
from retinue.models.bindings import Binding, unbind
from retinue.models.bounds import Meter
from retinue.models.cancelling import cancellable, stop_if_cancelled
from retinue.models.closing import close_with
from retinue.models.echo import TargetModel, current_exchange, sign
from retinue.models.endings import ALWAYS_SAY_WHY, reasons_of
from retinue.models.error_kinds import kind_of
from retinue.models.guide import Guide
from retinue.models.hooks import http_clients
from retinue.models.prices import Pricing, current_pricing
from retinue.models.prompt import Prompt, current_situation
from retinue.models.provider_errors import read_error
from retinue.models.providers import adopt, build_model, family_of, split_name
from retinue.models.replies import BrokenReply, read_reply, with_sources
from retinue.models.requests import Feature, Request, build_request
from retinue.models.settings import check_endpoint
from retinue.models.streamed_calls import StreamedCalls
from retinue.models.streams import StreamedReply
from retinue.models.tags import tags_of

logger = logging.getLogger("retinue")

DEFAULT_WINDOW = 128_000
_PIECES_IN_A_ROW = 100  # a stream that never has to wait would keep timers from firing
_WORDS_FOR = {
    "pdfs": "pdf|file|document|content|must be a string",
    "images": "image|vision|multi-?modal|must be a string",
    "schema": "schema|format|mime|output_?config",
}


class Connection(Candidate):
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.pace = Pace()
        """Spaces out the calls of rows, which are so many that they meet a provider's limit."""
        self._object: Any = None
        if isinstance(endpoint.model, str):
            self.provider, self.model_name = split_name(endpoint.model)
            self.name, self._binding = endpoint.model.strip(), Binding()
        else:
            given, self._binding = unbind(endpoint.model)
            self.provider, self._object = "", adopt(given, self._binding.options)
            self.model_name = str(getattr(given, "model_name", None) or getattr(given, "model", ""))
            self.name = self.model_name or type(given).__name__
        check_endpoint(endpoint, self.provider)
        account = hashlib.sha256(f"{endpoint.base_url} {self.api_keys()}".encode()).hexdigest()
        super().__init__(endpoint.concurrency, endpoint.rate, f"model {self.name} {account}")
        wants_guide = self.embedded if endpoint.guided is None else endpoint.guided
        self._guided = wants_guide and self.calls_tools
        self._lacks: set[Feature] = set()
        self._clients: dict[asyncio.AbstractEventLoop, asyncio.Future[BaseChatModel]] = {}
        self._warned = False

    @property
    def embedded(self) -> bool:
        return self.provider == "local" or type(self._object).__name__ == "LocalChat"

    @cached_property
    def pricing(self) -> Pricing:
        provider = "local" if self.embedded else self.provider
        return Pricing.of(self.endpoint, provider, self.model_name, self._object)

    @property
    def calls_tools(self) -> bool:
        return getattr(type(self._object), "bind_tools", None) is not BaseChatModel.bind_tools

    def api_keys(self) -> list[str]:
        """List the API keys that the model may hold, to be kept out of the journal."""
        held = getattr(self._object, "__dict__", {}).values()
        keys = [value.get_secret_value() for value in held if isinstance(value, SecretStr)]
        return [*keys, *self._keys_in_settings, os.environ.get(self.endpoint.api_key_env or "", "")]

    @cached_property
    def _keys_in_settings(self) -> list[str]:
        settings = self.endpoint.settings
        inner = (
            pair for value in settings.values() if isinstance(value, dict) for pair in value.items()
        )
        texts = [
            (str(name), value)
            for name, value in (*settings.items(), *inner)
            if isinstance(value, str)
        ]
        return list(secrets_in_settings(texts, {}))

    async def client(self) -> Any:
        """The chat model. One that is named gets a client for each event loop."""
        if not self.provider:
            return self._object
        loop = asyncio.get_running_loop()
        building = self._clients.get(loop)
        if building is None or (building.done() and (building.cancelled() or building.exception())):
            self._clients = {key: c for key, c in self._clients.items() if not key.is_closed()}
            building = self._clients[loop] = loop.create_task(self._build())
        return building.result() if building.done() else await asyncio.shield(building)

    async def _build(self) -> BaseChatModel:
        model = await in_thread(build_model, self.endpoint)
        for client in http_clients(model):
            if client not in self.endpoint.settings.values():  # a user closes their own
                await close_with(model, client)
        return model

    async def complete(
        self, prompt: Prompt, on_token: Callable[[str], None] | None, used_ids: Container[str]
    ) -> ModelReplied:
        return await cancellable(self._complete(prompt, on_token, used_ids))

    async def _complete(
        self, prompt: Prompt, on_token: Callable[[str], None] | None, used_ids: Container[str]
    ) -> ModelReplied:
        model = await self.client()
        target = TargetModel(family_of(model), self.model_name, self.name, self._origin(model))
        if prompt.tools and not self.calls_tools:
            if not self._warned:
                logger.warning(
                    "%s cannot call tools, so it can neither hand off nor ask.", self.name
                )
            self._warned, prompt = True, replace(prompt, tools=[], provider_tools=())
        guide = Guide(prompt) if self._guided and prompt.acts else None
        prompt, must_call = guide.prompt if guide else prompt, self._guided and prompt.call_is_due
        build = partial(build_request, model, target, prompt, self._binding.options, must_call)
        tags = tags_of(target)
        stream = on_token and StreamedReply(prompt.tool_names, on_token, tags)
        without = {*self._lacks}
        while True:
            request = (
                await in_thread(build, without=without) if prompt.media else build(without=without)
            )
            try:
                message = await self._send(request, prompt, stream)
                break
            except Exception as error:
                if not (refused := _refused(request.features, error)):
                    raise
                without |= refused
        # One bad image or PDF says nothing of the next.
        self._lacks |= without & {"schema"}
        must_say_why = target.family in ALWAYS_SAY_WHY and model.require_finish_signal is not False
        if must_say_why and not reasons_of(message):
            raise BrokenReply(
                "its reply stopped with no reason given. "
                "If its server never gives one, set require_finish_signal to false",
                message,
            )
        reply = read_reply(message, prompt, used_ids, tags)
        if guide:
            guide.read_back(reply)
        if prompt.provider_tools and not (reply.calls or reply.flaw or prompt.result_schema):
            reply.text = with_sources(reply.text, message)
        if stream and reply.flaw != "refusal":
            stream.release(reply.text)
        sign(reply.echo, target, request.prefix)
        return reply

    async def _send(
        self, request: Request, prompt: Prompt, stream: StreamedReply | None
    ) -> AIMessage:
        # These hold for this call's own task.
        current_situation.set(situation := prompt.situation)
        current_exchange.set(request.exchange)
        current_pricing.set(self.pricing)
        about = {"retinue_agent": situation.agent, "retinue_task": situation.task}
        # A host's stream of messages would get the raw text, with its reasoning and its secrets.
        config = RunnableConfig(run_name=situation.agent, metadata=about, tags=[TAG_NOSTREAM])
        if prompt.is_private and (callbacks := ensure_config().get("callbacks")):
            # Not in `config`, with which a bound model would merge the inherited ones again.
            var_child_runnable_config.set(ensure_config({"callbacks": without_streams(callbacks)}))
        if self._binding.config:
            config = merge_configs(config, _only_own(self._binding.config))
        if stream is None:
            calls = StreamedCalls(prompt.tool_names)
            if _may_stream_unasked(request.model, config):
                config = merge_configs(config, {"callbacks": [calls]})
            message: AIMessage = await request.model.ainvoke(
                request.messages, config, **request.options
            )
            if written := calls.written():
                message.additional_kwargs["tool_calls"] = written
        else:
            meter = Meter()
            chunks: Any = request.model.astream(request.messages, config, **request.options)
            async with aclosing(chunks):
                async for chunk in chunks:
                    stop_if_cancelled()
                    meter.count_chunk(chunk)
                    stream.add(chunk)
                    if meter.pieces % _PIECES_IN_A_ROW == 0:
                        await asyncio.sleep(0)
            message = stream.whole()
        message.additional_kwargs |= request.exchange.fields()
        if body := request.exchange.body:
            message.additional_kwargs["tool_calls"] = _ollamas_calls(body)
        return message

    def _origin(self, model: Any) -> str:
        """Tells this model at this address from others, whose reasoning it could not read."""
        address = self.endpoint.base_url or getattr(model, "openai_api_base", None)
        about = [
            family_of(model),
            self.model_name,
            address,
            bool(getattr(model, "use_responses_api", None)),
        ]
        return hashlib.sha256(repr(about).encode()).hexdigest()[:12]


def _ollamas_calls(body: bytearray) -> list[dict[str, Any]]:
    """Read the calls as Ollama sent them. langchain-ollama parses any text that looks like JSON."""
    lines = (json.loads(line) for line in body.split(b"\n") if b'"tool_calls"' in line)
    return [call for line in lines for call in line["message"].get("tool_calls") or ()]


def _may_stream_unasked(model: Any, config: RunnableConfig) -> bool:
    """Return whether LangChain may stream anyway, as it does for the callback of a graph's host."""
    callbacks = ensure_config(config).get("callbacks")
    return bool(getattr(callbacks, "handlers", callbacks) or getattr(model, "streaming", False))


def _only_own(config: RunnableConfig) -> RunnableConfig:
    """Give a config its own callbacks, or `merge_configs` would add the inherited ones again."""
    return {"callbacks": [], **config}


def _refused(features: Sequence[Feature], error: Exception) -> set[Feature]:
    """Return the feature that an error refuses. A server may lack one, or a schema's keyword."""
    reported = read_error(error)
    if kind_of(reported) != "invalid":  # of images, llama.cpp says it with 500, a gateway 404
        features = [f for f in features if f != "schema" and reported.status in (404, 500)]
    named = (f for f in features if re.search(_WORDS_FOR[f], reported.text, re.IGNORECASE))
    return {*islice(named, 1)}


class Connections:
    """Agents that name the same model share one connection, and with it its limits."""

    def __init__(self) -> None:
        self._known: dict[str, Connection] = {}

    def pool(self, model: Any) -> list[Connection]:
        options = model if isinstance(model, list | tuple) else [model]
        if not options:
            raise ConfigError("a list of models needs at least one")
        return [self._connect(option) for option in options]

    def _connect(self, option: Any) -> Connection:
        if isinstance(option, dict):
            option = Endpoint(**option)
        endpoint = option if isinstance(option, Endpoint) else Endpoint(option)
        model = endpoint.model if isinstance(endpoint.model, str) else id(endpoint.model)
        key = repr([model, endpoint.settings, replace(endpoint, model=0)])
        if key not in self._known:
            self._known[key] = Connection(endpoint)
        return self._known[key]


async def window_of(pool: Sequence[Connection]) -> int:
    """The smallest window in a pool, since any of its endpoints may get the prompt."""
    return min([connection.endpoint.window or await _own_window(connection) for connection in pool])


async def _own_window(connection: Connection) -> int:
    try:
        model = await connection.client()  # a named model is built on a thread, and only once
    except Exception:
        return DEFAULT_WINDOW  # the call to this endpoint will fail the same way, and report it
    profile = getattr(model, "profile", None)
    if isinstance(profile, dict) and (tokens := profile.get("max_input_tokens")):
        return int(tokens)
    return DEFAULT_WINDOW
