"""An agent's turn under middleware. Each call of its handler is within the budget and journaled."""

import copy
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, SystemMessage
from langgraph.runtime import get_runtime

from retinue.core.agent import Endpoint
from retinue.core.balance import least_loaded
from retinue.core.events import ModelReplied, TurnTaken
from retinue.core.values import digest_of
from retinue.engine.actions.action import CallWaits
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.steps.calling import ModelGaveUp, call_model
from retinue.engine.steps.effects import must_write
from retinue.engine.steps.middleware import ENGINE_ERRORS
from retinue.engine.steps.middleware.chain import Chain
from retinue.engine.steps.middleware.offers import as_offered, offered_to_middleware
from retinue.engine.steps.replies import add_whole, drop_words, passed
from retinue.engine.steps.user_code import UserCode, numbered
from retinue.models.connection import Connection
from retinue.models.echo import as_message
from retinue.models.prompt import Prompt, current_situation
from retinue.models.replies import read_reply
from retinue.toolkit.results import pairs_of
from retinue.toolkit.values import as_text


class WrappedTurn:
    def __init__(self, code: UserCode, prompt: Prompt, *, patient: bool) -> None:
        self._code, self._prompt, self._patient = code, prompt, patient
        self._step, self._member = code.step, code.step.member
        self._chain = Chain(code, "wrap_model_call", self._member.hooks.model_middleware)
        self._replies: list[ModelReplied] = []
        self._new: list[tuple[str, ModelReplied]] = []
        self._kept_texts: list[str] = []
        self._streamed: ModelReplied | None = None
        self._failures: list[ModelGaveUp] = []
        self._update: list[tuple[str, Any]] = []

    async def take(self) -> None:
        """Journal the turn, or the question that the middleware has asked."""
        step = self._step
        self._model = await least_loaded(self._member.models).client()
        situation = current_situation.set(self._prompt.situation)
        try:
            reply = self._read(await self._chain.run(self._request, self._call, self._tidy))
        except CallWaits:
            return await self._keep_past_the_guards()
        except (*ENGINE_ERRORS, AssertionError):
            raise
        except Exception as error:
            for gave_up in (each for each in self._failures if each.failure.error is error):
                raise gave_up from None
            said = "" if self._code.is_guarded else f": {error}"
            raise TaskEnded(
                "failed", f"its middleware raised {type(error).__name__}{said}"
            ) from error
        finally:
            current_situation.reset(situation)
        if self._update:
            async with step.journal.exclusive():
                must_write(self._code, self._update, "middleware")
        taken = TurnTaken(reply=reply, by="middleware")
        if self._streamed and self._streamed.text == reply.text and not self._code.is_guarded:
            reply.id = self._streamed.id
            step.add(taken)
        else:
            await add_whole(self._code, reply, taken, has_passed=reply.text in self._kept_texts)
        return None

    async def _keep_past_the_guards(self) -> None:
        """Guard and keep the replies so far, since the question may be about these."""
        for key, reply in self._new if self._code.is_guarded else ():
            answer = drop_words(reply)
            reply.text = answer.strip() and await passed(self._code, answer)
            self._chain.kept.keep(key, reply.model_dump(exclude_defaults=True), has_passed=True)

    def _request(self) -> ModelRequest[Any]:
        system, *messages = copy.deepcopy(numbered(self._prompt.messages))
        schemas = [*copy.deepcopy(self._prompt.tools), *self._prompt.provider_tools]
        state: Any = {**self._code.shared, "messages": messages}
        return ModelRequest(
            model=self._model,
            messages=[*messages],  # type: ignore[list-item]
            system_message=SystemMessage(system.content),
            tools=offered_to_middleware(schemas, self._member.tools),
            state=state,
            runtime=get_runtime(),
        )

    async def _call(self, request: ModelRequest[Any]) -> ModelResponse[Any]:
        if request.response_format is not None:
            raise TaskEnded("failed", "its middleware set a response_format. Use result_type")
        pool = None if request.model is self._model else [Connection(Endpoint(request.model))]
        prompt = self._changed(request)
        said = [(m.type, m.content) for m in prompt.messages], prompt.tools, prompt.options
        key = "model:" + digest_of([pool and pool[0].name, *said], 32)
        if kept := self._chain.kept.take(key):
            reply = ModelReplied.model_validate(kept)
            self._kept_texts.append(reply.text)
        else:
            try:
                reply = self._streamed = await call_model(
                    self._step, prompt, "wrapped", patient=self._patient, pool=pool
                )
            except ModelGaveUp as gave_up:
                if gave_up.failure.overflow or not gave_up.failure.error:
                    raise
                self._failures.append(gave_up)
                raise gave_up.failure.error from None  # middleware goes by the provider's class
            self._chain.kept.keep(key, reply.model_dump(exclude_defaults=True))
            self._new.append((key, reply))
        self._replies.append(reply)
        return ModelResponse([_as_whole_message(reply)])

    def _changed(self, request: ModelRequest[Any]) -> Prompt:
        prompt, earlier = self._prompt, self._prompt.situation.history_length
        functions, others = as_offered(request.tools, self._member.tools)
        has_thread = request.messages[:earlier] == [*prompt.messages[1 : 1 + earlier]]
        return replace(
            prompt,
            messages=[request.system_message or prompt.messages[0], *request.messages],
            situation=prompt.situation if has_thread else replace(prompt.situation, history=()),
            tools=functions,
            provider_tools=others,
            tool_choice=request.tool_choice,
            options=request.model_settings,
        )

    def _tidy(self, given: Any) -> ModelResponse[Any]:
        if isinstance(given, ExtendedModelResponse):
            update = pairs_of(given.command.update) if given.command else []
            self._update += [(key, value) for key, value in update if key != "messages"]
            return given.model_response
        if not isinstance(given, AIMessage | ModelResponse):
            raise TypeError(
                f"it gave a {type(given).__name__}, not a ModelResponse or an AIMessage"
            )
        return ModelResponse([given]) if isinstance(given, AIMessage) else given

    def _read(self, response: ModelResponse[Any]) -> ModelReplied:
        """Read the middleware's response, with the echo of the reply that it stems from."""
        message = [each for each in response.result if isinstance(each, AIMessage)][-1]
        reply = read_reply(message, self._prompt, self._step.task.calls, "paired")
        if response.structured_response is not None:
            reply.text, reply.calls = as_text(response.structured_response), []
        own = next((r for r in reversed(self._replies) if r.id == message.id), None)
        if not own:
            return ModelReplied(text=reply.text, calls=reply.calls, flaw=reply.flaw)
        made = {call.id: call for call in own.calls}
        for call in reply.calls:
            if (before := made.get(call.id)) and before.arguments == call.arguments:
                call.problem = before.problem
        kept = own.model_dump(include={"model", "echo", "reasoning", "commentary"})
        return ModelReplied().model_copy(
            update=kept | {"text": reply.text, "calls": reply.calls, "flaw": reply.flaw}
        )


def _as_whole_message(reply: ModelReplied) -> AIMessage:
    message = copy.deepcopy(as_message(reply))
    tokens = reply.input_tokens, reply.output_tokens
    message.id = reply.id
    message.usage_metadata = {
        "input_tokens": tokens[0],
        "output_tokens": tokens[1],
        "total_tokens": sum(tokens),
    }
    message.response_metadata = {"model_name": reply.model, "output_version": "v1"}
    if reply.flaw:
        message.response_metadata["finish_reason"] = {"cut_off": "length"}.get(
            reply.flaw, "refusal"
        )
    if reply.flaw == "refusal":
        message.content = [{"type": "refusal", "refusal": reply.text}]
    else:
        del message.response_metadata["output_version"]
    return message
