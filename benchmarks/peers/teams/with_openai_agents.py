"""openai-agents: handoffs at the desk, and an agent as a tool for subtasks."""

from openai import AsyncOpenAI, DefaultAioHttpClient

from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Runner,
    function_tool,
)
from teams.roles import BILLING, LEAD, MODEL, TECH, TRIAGE, WORKER, refund
from teams.serving import serve, with_rule


def desk():
    model = _model()
    specialists = [_agent(BILLING, model, tools=[function_tool(refund)]), _agent(TECH, model)]
    triage = _agent(TRIAGE, model, handoffs=specialists)
    return with_rule(_answering(specialists[0]), _answering(triage))


def audit(responses=False):
    model = _model(responses)
    worker = _agent(WORKER, model).as_tool(WORKER.name, WORKER.description)
    in_parallel = ModelSettings(parallel_tool_calls=True)
    return _answering(_agent(LEAD, model, tools=[worker], model_settings=in_parallel))


def _model(responses=False):
    kind = OpenAIResponsesModel if responses else OpenAIChatCompletionsModel
    return kind(MODEL, AsyncOpenAI(http_client=DefaultAioHttpClient()))


def _agent(role, model, **keys):
    return Agent(
        role.name,
        handoff_description=role.description,
        instructions=role.instructions,
        model=model,
        **keys,
    )


def _answering(agent):
    async def answer(request):
        return (await Runner.run(agent, request)).final_output

    return answer


if __name__ == "__main__":
    serve(desk=desk, audit=audit, responses_audit=lambda: audit(responses=True))
