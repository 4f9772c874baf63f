"""What callers send. No field names code, a path or a URL."""

from typing import Annotated, Any

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from retinue.core.errors import choices
from retinue.core.files import MAX_FILES
from retinue.core.situation import Exchange

Priority = Annotated[int, Field(ge=-100, le=100, strict=True)]
UploadId = Annotated[str, Field(max_length=1_000)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(
                f"the body is a JSON object with the keys {', '.join(cls.model_fields)}"
            )
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key[:60]!a}. {choices(key[:60], cls.model_fields)}")
        return {key: value for key, value in given.items() if value is not None}


class _Turn(_Body):
    priority: Priority = 0
    """When runs wait for a free place, the highest goes first."""


class _Work(_Turn):
    request: str
    """What the team should do."""
    thread: str | None = None
    """The conversation to carry on; a new one by default."""
    user: str | None = None
    """Whom the run is for. Its thread and what it remembers are that user's alone."""
    context: dict[str, Any] = {}
    """First values for the shared context."""
    limits: dict[str, Any] = {}
    """Limits for this run, no higher than the team's."""


class Submission(_Work):
    model_config = ConfigDict(json_schema_extra={"examples": [{"request": "I was charged twice"}]})

    files: Annotated[list[UploadId], Field(max_length=MAX_FILES)] = []
    """The ids of uploads, to copy into the run's workspace."""
    result_type: dict[str, Any] | None = None
    """A JSON Schema that the answer must have. The run's `data` then holds it."""
    at: AwareDatetime | None = None
    """Start no sooner than this."""
    tokens: bool = False
    """Whether the event stream also carries the models' text as it is written."""
    may_approve: bool = True
    """Whether the request may answer its thread's open approval, if your token may."""


class ChatSubmission(Submission):
    """What the chat protocols submit. No route takes it as its body."""

    may_approve: bool = False
    history: list[Exchange] | None = None
    """None goes on from the thread's own."""
    instructions: str = ""


def _by_question(answers: Any) -> Any:
    if not answers or not isinstance(answers, dict):
        raise ValueError('needs answers by their questions\' ids, as in {"q1": "Order 42"}')
    return answers


class Answers(_Turn):
    answers: Annotated[dict[str, Any], BeforeValidator(_by_question)]
    """Question id to text or, for an approval, to yes, no or {decision, arguments, reason}."""
    tokens: bool = False


class Resumption(_Turn):
    limits: dict[str, Any] = {}
    """Limits for the run, no higher than the team's."""
    tokens: bool = False


class MapSubmission(_Turn):
    agent: str
    task: str
    """What to do for each row. `{column}` stands for its cell."""
    rows: list[dict[str, Any]] | None = None
    table: UploadId | None = None
    """The id of an uploaded table, in place of `rows`."""
    result_type: dict[str, Any] | None = None
    """A JSON Schema that each row's result must have."""
    concurrency: int | None = None
    """How many rows are worked on at once, up to the team's `max_agents`."""
    user: str | None = None
    context: dict[str, Any] = {}
    limits: dict[str, Any] = {}
    """No higher than the team's, as those grow with the rows."""


class UserMessage(_Body):
    text: str
    task: str | None = None
    """The id of the one task that should read it. By default, every task does."""


class Cancellation(_Body):
    task: str | None = None
    """The id of one subtask to stop, with those under it. By default the whole run stops."""


class AddedTask(_Body):
    id: str
    agent: str
    """One of the team's agents, or one that the run has created."""
    task: str
    needs: list[str] = []
    """The ids of the subtasks whose results it waits for."""
    checklist: list[str] = []
    replaces: list[str] = []


class Recurrence(_Work):
    cron: Annotated[str, Field(max_length=200, examples=["0 9 * * MON-FRI"])]
    """Five fields, six with the seconds first, or a name such as @daily."""
    timezone: Annotated[str, Field(max_length=64)] = "UTC"
    """An IANA name, such as Europe/Berlin."""
