"""openai-agents: handoffs at the desk, and an agent as a tool for subtasks."""

from openai import AsyncOpenAI, DefaultAioHttpClient

from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, Runner, function_tool
from teams.roles import BILLING, LEAD, MODEL, TECH, TRIAGE, WORKER, refund
from teams.serving import serve


def desk():
    model = _model()
    specialists = [_agent(BILLING, model, tools=[function_tool(refund)]), _agent(TECH, model)]
    return _answering(_agent(TRIAGE, model, handoffs=specialists))


def audit():
    model = _model()
    worker = _agent(WORKER, model).as_tool(WORKER.name, WORKER.description)
    in_parallel = ModelSettings(parallel_tool_calls=True)
    return _answering(_agent(LEAD, model, tools=[worker], model_settings=in_parallel))


def _model():
    return OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(http_client=DefaultAioHttpClient()))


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
    serve(desk=desk, audit=audit)
