"""One model call: within the budget, on the least loaded endpoint, retried in this layer only."""

import asyncio
import base64
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from retinue.core.balance import least_loaded
from retinue.core.events import ModelCalled, ModelFailed, ModelReplied, Purpose
from retinue.core.images import Image
from retinue.core.secrets import RedactedStream
from retinue.core.task_record import TaskRecord
from retinue.core.text import as_json
from retinue.core.threads import in_thread
from retinue.engine.host_messages import HostMessage
from retinue.engine.session import Session, TaskEnded
from retinue.models.connection import Connection
from retinue.models.failures import Failure, diagnose
from retinue.models.images import results_with_images
from retinue.models.prompt import Prompt
from retinue.models.replies import estimate_tokens
from retinue.storage.blobs import Blobs
from retinue.tracing.prompts import as_change, recorded_form


class ModelGaveUp(TaskEnded):
    def __init__(self, failure: Failure) -> None:
        super().__init__("failed", failure.message)
        self.failure = failure


async def call_model(
    session: Session,
    task: TaskRecord,
    prompt: Prompt,
    purpose: Purpose = "turn",
    *,
    patient: bool = True,
) -> ModelReplied:
    """Try each of the agent's endpoints. If the trouble may pass, wait and try them again."""
    pool: Sequence[Connection] = session.staff[task.agent].models
    prompt = _without_secrets(session, prompt)
    if shown := results_with_images(prompt.messages):
        prompt = replace(prompt, images=await in_thread(_read_images, session.blobs, shown))
    retries = patient and session.orchestration.retry_policy != "none"
    for attempt in count(1):
        untried, passing = list(pool), None
        while untried:
            connection = least_loaded(untried)
            untried.remove(connection)
            outcome, seconds = await _attempt(session, task, prompt, purpose, connection)
            if isinstance(outcome, ModelReplied):
                return outcome
            passing = outcome if outcome.passing else passing
            wait = 0 if untried else passing.wait(attempt) if passing and retries else None
            session.add(
                task,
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
            await asyncio.sleep(wait)
    raise AssertionError("unreachable")


async def _attempt(
    session: Session, task: TaskRecord, prompt: Prompt, purpose: Purpose, connection: Connection
) -> tuple[ModelReplied | Failure, float]:
    size, agent_gate = estimate_tokens(prompt), session.staff[task.agent].workload.gate
    shown = HostMessage.if_wanted() if purpose == "turn" else None
    readers: list[Callable[[str], None]] = [shown.write] if shown and shown.in_chunks else []
    if session.streams_tokens and purpose == "turn":
        readers.append(partial(session.stream, task))
    tokens = RedactedStream(session.journal.redactor, *readers)
    has_cost_limit = session.limits.cost is not None
    await connection.pricing.load(estimate=has_cost_limit)
    session.mark_queued(task, agent_gate.is_full or connection.gate.is_full)
    async with agent_gate, connection.gate:
        called = ModelCalled(model=connection.name, purpose=purpose)
        called.provider = None if connection.provider else connection.pricing.provider
        async with session.budget.reserve(
            called, size, connection.pricing, agent_gate, connection.gate
        ):
            session.mark_queued(task, False)
            _record_call(session, task, prompt, called)
        await session.journal.commit()
        async with session.clock(task):
            started = time.monotonic()
            try:
                reply = await connection.complete(
                    prompt, tokens.write if readers else None, task.calls
                )
            except (AssertionError, TaskEnded):
                raise  # from a script or a recording, not from a provider
            except Exception as error:
                failure = diagnose(error, connection)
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
        session.budget.learn(size, reply)
        reply.id = shown.id if shown else reply.id
        session.add(task, reply)
        if shown:
            shown.finish(reply)
        return reply, reply.seconds


def _without_secrets(session: Session, prompt: Prompt) -> Prompt:
    """Instructions and tools' descriptions do not come from the journal, as all the rest does."""
    redactor, (system, *rest) = session.journal.redactor, prompt.messages
    fixed = f"{system.content}{as_json(prompt.tools)}"
    if redactor.text(fixed) == fixed:
        return prompt
    situation = replace(prompt.situation, instructions=redactor.text(prompt.situation.instructions))
    messages = [redactor.scrub(system.model_copy()), *rest]
    return replace(
        prompt, messages=messages, situation=situation, tools=redactor.scrub([*prompt.tools])
    )


def _read_images(blobs: Blobs, shown: dict[str, list[Image]]) -> dict[str, list[dict[str, str]]]:
    def block(image: Image) -> dict[str, str]:
        content = base64.b64encode(blobs.path(image.digest).read_bytes()).decode()
        return {"type": "image", "base64": content, "mime_type": image.media_type}

    return {call: list(map(block, images)) for call, images in shown.items()}


def _record_call(session: Session, task: TaskRecord, prompt: Prompt, called: ModelCalled) -> None:
    recorded = recorded_form(prompt.messages, len(prompt.situation.history)), list(prompt.tools)
    session.add(task, as_change(called, recorded, session.last_prompts.get(task.id)))
    session.last_prompts[task.id] = recorded
