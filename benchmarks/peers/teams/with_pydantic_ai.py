"""pydantic-ai: output functions hand off at the desk, and a tool delegates each subtask."""

from openai import AsyncOpenAI, DefaultAioHttpClient
from pydantic_ai import Agent, RunContext, ToolOutput, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from teams.roles import BILLING, LEAD, MODEL, TECH, TRIAGE, WORKER, refund
from teams.serving import serve, with_rule

_UNLIMITED = UsageLimits(request_limit=None)


def desk():
    model = _model()
    specialists = {BILLING: _agent(BILLING, model, tools=[refund]), TECH: _agent(TECH, model)}
    handoffs = [_handoff(role, agent) for role, agent in specialists.items()]
    triage = _agent(TRIAGE, model, output_type=[str, *handoffs])
    return with_rule(_answering(specialists[BILLING]), _answering(triage))


def audit(responses=False):
    model = _model(responses)
    worker, lead = _agent(WORKER, model), _agent(LEAD, model)

    @lead.tool(name=WORKER.name, description=WORKER.description)
    async def delegate(context: RunContext, input: str) -> str:
        return (await worker.run(input, usage=context.usage, usage_limits=_UNLIMITED)).output

    return _answering(lead)


def _handoff(role, agent):
    async def transfer(context: RunContext) -> str:
        return (await agent.run(context.prompt, usage=context.usage)).output

    return ToolOutput(transfer, name=f"transfer_to_{role.name}", description=role.description)


def _model(responses=False):
    kind = OpenAIResponsesModel if responses else OpenAIChatModel
    client = AsyncOpenAI(http_client=DefaultAioHttpClient())
    return kind(MODEL, provider=OpenAIProvider(openai_client=client))


def _agent(role, model, **keys):
    return Agent(model, name=role.name, instructions=role.instructions, **keys)


def _answering(agent):
    async def answer(request):
        return (await agent.run(request, usage_limits=_UNLIMITED)).output

    return answer


if __name__ == "__main__":
    serve(desk=desk, audit=audit, responses_audit=lambda: audit(responses=True))
