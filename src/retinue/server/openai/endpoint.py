"""Chat Completions' calls, each in terms of the service."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from openai.types import Model
from starlette.requests import Request
from starlette.responses import Response

from retinue.engine.inputs import checked_user
from retinue.server.addresses import base_url
from retinue.server.bodies import ChatSubmission
from retinue.server.chat.connection import WhileConnected, event_stream
from retinue.server.chat.turn import ChatTurn
from retinue.server.errors import NotFound
from retinue.server.names import id_from
from retinue.server.openai.completion import TeamCompletion
from retinue.server.openai.conversation import OpenAIConversation
from retinue.server.openai.messages import transcript_of
from retinue.server.openai.parameters import CompletionRequest
from retinue.server.openai.repeats import Repeats
from retinue.server.refusals import refusal
from retinue.server.service import Service


class OpenAIEndpoint:
    def __init__(self, service: Service) -> None:
        self._service, self._created = service, int(time.time())

    def model(self, name: str | None = None) -> dict[str, Any]:
        own = self._service.runner.roster.settings.name
        if name not in (None, own):
            raise NotFound(f"There is no model {str(name)[:80]!r}. The team is {own!r}.")
        return Model(id=own, object="model", created=self._created, owned_by="retinue").to_dict()

    def complete(self, request: Request, body: CompletionRequest, key: str | None) -> Response:
        return WhileConnected(self._respond(request, body, key))

    @asynccontextmanager
    async def _respond(
        self, request: Request, body: CompletionRequest, key: str | None
    ) -> AsyncIterator[Response]:
        service, owner = self._service, request.scope["owner"]
        headers = {"x-retinue-ignored": ", ".join(body.ignored)} if body.ignored else {}
        with service.reading.place_for_a_stream(owner) if body.stream else nullcontext():
            async with ChatTurn(service, owner, base_url(request)) as turn:
                conversation = await _begin(turn, request, body, key)
                completion = TeamCompletion(turn, conversation, self.model()["id"])
                if body.stream:
                    with_usage = bool(body.stream_options and body.stream_options.include_usage)
                    chunks = completion.chunks(with_usage=with_usage)
                    async with event_stream(chunks, headers) as response:
                        yield response
                elif isinstance(whole := await completion.whole(), str):
                    yield Response(whole, headers=headers, media_type="application/json")
                else:
                    response = refusal(request.scope, *whole)
                    response.headers["x-should-retry"] = "false"  # the team has done work for it
                    yield response


async def _begin(
    turn: ChatTurn, request: Request, body: CompletionRequest, key: str | None
) -> OpenAIConversation:
    transcript, headers = transcript_of(body.messages), request.headers
    user = checked_user(body.user or body.safety_identifier or headers.get("x-openwebui-user-id"))
    wanted = ChatSubmission(
        request=transcript.request,
        user=user,
        instructions=transcript.instructions,
        result_type=body.result_type,
        tokens=bool(body.stream) and not body.result_type,
    )
    conversation = OpenAIConversation(turn, transcript, wanted)
    await conversation.look_up()
    is_retry = headers.get("x-stainless-retry-count", "0") != "0"
    repeats = Repeats(turn, id_from(user, body.model_dump()), key, is_retry=is_retry)
    if not await repeats.take_over(is_private=conversation.is_private):
        await conversation.go_on(key and id_from("chat", key))
        await repeats.note_run()
    return conversation
