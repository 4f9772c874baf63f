"""Which type a task's answer must have, and how its model is told."""

from dataclasses import replace

from retinue.core.errors import ConfigError
from retinue.core.events import Told
from retinue.core.result_types import ResultType
from retinue.core.task_record import TaskRecord
from retinue.core.text import as_json
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.view import RunView
from retinue.models.prompt import Prompt


def result_type_of(view: RunView, task: TaskRecord) -> ResultType | None:
    """Return the subtask's type, or the run's if it gives the run's answer, or its agent's."""
    record, parent = view.record, task.parent
    is_the_plans_end = record.started.planned and parent is record.root and not task.dependents
    gives_the_answer = not parent or (is_the_plans_end and not task.created.settle)
    if not (
        reference := task.created.result_type or (gives_the_answer and record.started.result_type)
    ):
        return view.agents[task.agent].result_type
    try:
        return view.roster.result_type(reference)
    except ConfigError as error:
        raise TaskEnded("failed", f"its result type cannot be found: {error}") from None


def result_briefing(view: RunView, task: TaskRecord) -> str:
    if not (result_type := result_type_of(view, task)):
        return ""
    schema = as_json(result_type.schema)
    return f"Give your final answer as JSON alone, in this schema: {schema}"


def with_result_schema(view: RunView, task: TaskRecord, prompt: Prompt) -> Prompt:
    """The prompt with the schema that a provider may hold the answer to."""
    if not (result_type := result_type_of(view, task)):
        return prompt
    last = task.transcript[-1] if task.transcript else None
    mends = isinstance(last, Told) and last.kind == "result"
    return replace(prompt, result_schema=result_type.schema, mends_result=mends)
