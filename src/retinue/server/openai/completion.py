"""A turn's reply as a completion, whole or in chunks."""

import json
import re
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal, NamedTuple

from openai.types import CompletionUsage
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.completion_usage import PromptTokensDetails

from retinue.server.chat.replies import joined, was_refused
from retinue.server.chat.turn import ChatTurn
from retinue.server.openai.conversation import OpenAIConversation
from retinue.server.openai.live_text import LiveText
from retinue.server.refusals import Explanation, as_openai_error, explained

_PIECE = re.compile(r".{1,64}", re.DOTALL)


class CompletedReply(NamedTuple):
    text: str
    finish_reason: Literal["stop", "length", "content_filter"]
    usage: CompletionUsage


class TeamCompletion:
    def __init__(self, turn: ChatTurn, conversation: OpenAIConversation, model: str) -> None:
        self._turn, self._conversation = turn, conversation
        self._about = {"id": f"chatcmpl-{turn.run}", "created": int(time.time()), "model": model}

    async def whole(self) -> str | Explanation:
        if isinstance(reply := await self._reply(LiveText("")), Explanation):
            return reply
        message = {"role": "assistant", "content": reply.text, "refusal": None}
        choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
        content = {"object": "chat.completion", "choices": [choice], "usage": reply.usage}
        return ChatCompletion.model_validate(self._about | content).to_json(indent=None)

    async def chunks(self, *, with_usage: bool) -> AsyncGenerator[str | None, None]:
        live = LiveText(joined(*self._turn.missed))
        last: dict[str, Any] = {"usage": None} if with_usage else {}

        def chunk(delta: dict[str, str], finish_reason: str | None = None) -> str:
            choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
            return self._chunk(choices=[choice], **last)

        yield chunk({"role": "assistant", "content": ""})
        try:
            async with aclosing(self._turn.events()) as events:
                async for some in events:
                    text = "".join(map(live.hear, some))
                    yield chunk({"content": text}) if text else None
            reply = await self._reply(live)
        except Exception as error:
            reply = explained(error)
        if isinstance(reply, Explanation):
            yield json.dumps(as_openai_error(reply.status, reply.detail))
            return
        for piece in _PIECE.findall(live.rest_of(reply.text)):
            yield chunk({"content": piece})
        yield chunk({}, reply.finish_reason)
        if with_usage:
            yield self._chunk(choices=[], usage=reply.usage)
        yield "[DONE]"

    def _chunk(self, **content: Any) -> str:
        content |= self._about | {"object": "chat.completion.chunk"}
        return ChatCompletionChunk.model_validate(content).to_json(indent=None)

    async def _reply(self, live: LiveText) -> CompletedReply | Explanation:
        try:
            now = await self._turn.rest()
            if now.run.status in ("failed", "cancelled"):
                return Explanation(
                    500 if now.run.status == "failed" else 409, self._turn.reply(now)
                )
            text = await self._conversation.reply(now, live)
        except Exception as error:
            return explained(error)
        used = self._turn.usage(now)
        usage = CompletionUsage(
            prompt_tokens=used.input_tokens,
            completion_tokens=used.output_tokens,
            total_tokens=used.input_tokens + used.output_tokens,
            prompt_tokens_details=PromptTokensDetails(cached_tokens=used.cached_tokens),
        )
        if was_refused(now):
            return CompletedReply(text, "content_filter", usage)
        return CompletedReply(text, "length" if now.run.status == "stopped" else "stop", usage)
