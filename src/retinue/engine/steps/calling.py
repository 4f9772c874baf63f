"""One model call: within the budget, on the least loaded endpoint, retried in this layer only."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import count

from retinue.core.balance import least_loaded
from retinue.core.events import ModelCalled, ModelFailed, ModelReplied, Purpose
from retinue.core.names import new_id
from retinue.core.secrets import RedactedStream
from retinue.core.text import as_json
from retinue.engine.prompts.media import shown_in
from retinue.engine.prompts.room import MOST_SQUEEZES, Room, briefed_window, room_in
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.step import Step
from retinue.engine.steps.host_messages import HostMessage
from retinue.engine.steps.replies import add_whole, only_usage
from retinue.engine.steps.user_code import UserCode
from retinue.models.connection import Connection
from retinue.models.failures import ATTEMPTS, LONGEST_WAIT_SECONDS, Failure, diagnose
from retinue.models.prompt import Prompt
from retinue.models.replies import estimate_tokens
from retinue.tracing.prompts import as_change, recorded_form

_ROW_ATTEMPTS = 60


class ModelGaveUp(TaskEnded):
    def __init__(self, failure: Failure) -> None:
        super().__init__("failed", failure.message)
        self.failure = failure


async def call_within_window(
    step: Step, write: Callable[[Room], Prompt], purpose: Purpose
) -> ModelReplied:
    """Call the task's model, and write the prompt in less room if it is found too long."""
    while True:
        prompt = write(room_in(briefed_window(step.task), step.task.overflows))
        try:
            return await call_model(step, prompt, purpose)
        except ModelGaveUp as gave_up:
            if not gave_up.failure.overflow or step.task.overflows > MOST_SQUEEZES:
                raise


async def call_model(
    step: Step,
    prompt: Prompt,
    purpose: Purpose = "turn",
    *,
    patient: bool = True,
    pool: Sequence[Connection] | None = None,
) -> ModelReplied:
    """Try each of the agent's endpoints. If the trouble may pass, wait and try them again."""
    pool, prompt = pool or step.member.models, _without_secrets(step, prompt)
    if media := shown_in(prompt.messages, step.view, step.task, step.resources.blobs):
        prompt = replace(prompt, media=media)
    if step.member.hooks.answer_guards:
        prompt = replace(prompt, is_private=True)
    retries = patient and step.view.orchestration.retry_policy != "none"
    is_for_a_row = any(task.created.row for task in step.task.lineage())
    for attempt in count(1):
        untried, passing = list(pool), None
        while untried:
            connection = least_loaded(untried)
            untried.remove(connection)
            for spacing in (step.scheduler.stagger, connection.pace) if is_for_a_row else ():
                if turn_in := spacing.wait(time.monotonic()):
                    await asyncio.sleep(turn_in)
            outcome, seconds = await _attempt(step, prompt, purpose, connection)
            if isinstance(outcome, ModelReplied):
                connection.pace.accepted_at = time.monotonic()
                step.scheduler.stagger.took(seconds)
                return outcome
            passing, tried = outcome if outcome.passing else passing, attempt
            if is_limited := is_for_a_row and outcome.limited:
                connection.pace.refused(now := time.monotonic())
                # While other calls get through, a row only has to wait for its turn.
                if (
                    now - connection.pace.accepted_at < LONGEST_WAIT_SECONDS
                    and attempt < _ROW_ATTEMPTS
                ):
                    tried = min(attempt, ATTEMPTS - 1)
            wait = 0 if untried else passing.wait(tried) if passing and retries else None
            step.add(
                ModelFailed(
                    model=connection.name,
                    error=outcome.message,
                    overflow=outcome.overflow,
                    retry_in=wait,
                    seconds=seconds,
                    billed=outcome.billed,
                ),
            )
            if wait is None:
                raise ModelGaveUp(outcome)
            if steps_aside := is_limited and wait and purpose == "turn":
                step.scheduler.release(step.task, "waiting")
            await asyncio.sleep(wait)
            if steps_aside:
                await step.scheduler.start(step.task)
    raise AssertionError("unreachable")


async def _attempt(
    step: Step, prompt: Prompt, purpose: Purpose, connection: Connection
) -> tuple[ModelReplied | Failure, float]:
    size, agent_gate = estimate_tokens(prompt), step.member.workload.gate
    is_streamed = purpose in ("turn", "wrapped") and not prompt.is_private
    shown = HostMessage.if_wanted(step) if is_streamed else None
    readers: list[Callable[[str], None]] = [shown.write] if shown and shown.in_chunks else []
    if step.journal.streams_tokens and is_streamed:
        readers.append(step.token_stream())
    tokens = RedactedStream(step.journal.redactor, *readers)
    has_cost_limit = step.view.limits.cost is not None
    await connection.pricing.load(estimate=has_cost_limit)
    step.mark_queued(agent_gate.is_full or connection.gate.is_full)
    async with agent_gate, connection.gate:
        called = ModelCalled(model=connection.name, purpose=purpose)
        called.provider = None if connection.provider else connection.pricing.provider
        async with step.budget.reserve(
            called, size, connection.pricing, agent_gate, connection.gate
        ):
            step.mark_queued(False)
            _record_call(step, prompt, called)
        async with _in_flight(step, called), step.clock():
            started = time.monotonic()
            try:
                reply = await connection.complete(
                    prompt, tokens.write if readers else None, step.task.calls
                )
            except (AssertionError, TaskEnded):
                raise  # from a script or a recording, not from a provider
            except Exception as error:
                failure = replace(diagnose(error, connection), error=error)
                connection.mark(healthy=failure.overflow)
                if billed := failure.billed:
                    billed.cost = connection.pricing.cost(billed, estimate=has_cost_limit)
                return failure, time.monotonic() - started
        tokens.finish()
        connection.mark(healthy=True)
        reply.model, reply.purpose, reply.seconds = (
            connection.name,
            purpose,
            time.monotonic() - started,
        )
        reply.cost = connection.pricing.cost(reply, estimate=has_cost_limit)
        step.budget.learn(size, reply)
        reply.id = shown.id if shown else reply.id
        if purpose == "wrapped":
            reply.id = reply.id or new_id()  # by which it is known after the middleware
            step.add(only_usage(step.journal.redactor.scrub(reply)))
        elif purpose == "turn" and prompt.is_private:
            await add_whole(UserCode(step), reply, reply)
        else:
            step.add(reply)
        if shown:
            shown.finish(reply)
        return reply, reply.seconds


@asynccontextmanager
async def _in_flight(step: Step, called: ModelCalled) -> AsyncIterator[None]:
    """Store the call first. Middleware may cancel it and go on, which must free its budget."""
    try:
        await step.journal.commit()
        yield
    except asyncio.CancelledError:
        if called.purpose == "wrapped" and step.view.record.status == "running":
            step.add(ModelFailed(model=called.model, error="it was abandoned", abandoned=True))
        raise


def _without_secrets(step: Step, prompt: Prompt) -> Prompt:
    """Redact the instructions and the tools' descriptions, which do not come from the journal."""
    redactor, (system, *rest) = step.journal.redactor, prompt.messages
    fixed = f"{system.content}{as_json(prompt.tools)}"
    if redactor.text(fixed) == fixed:
        return prompt
    situation = replace(prompt.situation, instructions=redactor.text(prompt.situation.instructions))
    messages = [redactor.scrub(system.model_copy()), *rest]
    return replace(
        prompt, messages=messages, situation=situation, tools=redactor.scrub([*prompt.tools])
    )


def _record_call(step: Step, prompt: Prompt, called: ModelCalled) -> None:
    recorded = recorded_form(prompt.messages, prompt.situation), list(prompt.tools)
    step.add(as_change(called, recorded, step.resources.last_prompts.get(step.task.id)))
    step.resources.last_prompts[step.task.id] = recorded
