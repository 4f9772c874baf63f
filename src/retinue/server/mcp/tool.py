"""The tool `ask`, as a client's model reads of it, and its results."""

from collections.abc import Sequence
from typing import Any

from mcp import types
from pydantic import BaseModel, ConfigDict, Field

from retinue.core.agent import Agent
from retinue.core.limits import MAX_REQUEST_CHARS
from retinue.core.run import RunStatus
from retinue.core.text import clip, one_line
from retinue.server.folds import Standing

TOOL_NAME = "ask"

_PURPOSE = (
    "Give a request to a team of specialist agents, and get its answer. If the result asks a "
    "question, call again with the answer and the same thread. Only a person can approve an "
    "action, so tell the user when a result says that one waits. The specialists:"
)


class AskArguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    request: str = Field(
        max_length=MAX_REQUEST_CHARS,
        description="What the team should do, or the answer to the question that it has asked.",
    )
    thread: str | None = Field(
        None, description="The thread of an earlier result, to go on with that conversation."
    )


class AskOutcome(BaseModel):
    answer: str = Field(description="The answer, or what the team asks or waits for.")
    status: RunStatus
    thread: str
    run: str
    data: Any = None


def ask_tool(agents: Sequence[Agent]) -> types.Tool:
    lines = (f"- {agent.name}: {one_line(agent.description, 200)}" for agent in agents)
    return types.Tool(
        name=TOOL_NAME,
        description=clip("\n".join([_PURPOSE, *lines]), 4_000),
        input_schema=AskArguments.model_json_schema(),
        output_schema=AskOutcome.model_json_schema(),
    )


def result_of(now: Standing, reply: str) -> types.CallToolResult:
    """Some clients show their model only the text, and some only the structured content."""
    run = now.run
    outcome = AskOutcome(
        answer=reply, status=run.status, thread=run.thread, run=run.id, data=run.data
    )
    return types.CallToolResult(
        content=[types.TextContent(text=reply), types.TextContent(text=f"thread: {run.thread}")],
        structured_content=outcome.model_dump(mode="json", exclude_none=True),
        is_error=run.status in ("failed", "stopped", "cancelled"),
    )


def error_result(detail: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=detail)], is_error=True)
