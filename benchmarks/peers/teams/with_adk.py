"""Google's ADK: transfers at the desk, and an agent as a tool for subtasks."""

from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig
from google.adk.integrations import openai as models
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from google.genai.types import Content, Part
from openai import AsyncOpenAI, DefaultAioHttpClient

from teams.roles import BILLING, LEAD, MODEL, TECH, TRIAGE, WIDTH, WORKER, refund
from teams.serving import serve, with_rule


def desk():
    model = _model()
    specialists = [_agent(BILLING, model, tools=[refund]), _agent(TECH, model)]
    triage = _agent(TRIAGE, model, sub_agents=specialists)
    # An agent can have one parent, and with none it is not offered the transfer back.
    return with_rule(_answering(_agent(BILLING, model, tools=[refund])), _answering(triage))


def audit(responses=False):
    model = _model(responses)
    return _answering(_agent(LEAD, model, tools=[AgentTool(_agent(WORKER, model))]))


def _model(responses=False):
    kind = models.OpenAIResponsesLlm if responses else models.OpenAILlm
    return kind(model=MODEL, client=AsyncOpenAI(http_client=DefaultAioHttpClient()))


def _agent(role, model, **keys):
    return LlmAgent(
        name=role.name,
        description=role.description,
        instruction=role.instructions,
        model=model,
        **keys,
    )


def _answering(agent):
    runner, config = InMemoryRunner(agent), RunConfig(max_llm_calls=WIDTH + 2)

    async def answer(request):
        session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u")
        message = Content(role="user", parts=[Part(text=request)])
        events = runner.run_async(
            user_id="u", session_id=session.id, new_message=message, run_config=config
        )
        return [event async for event in events][-1].content.parts[0].text

    return answer


if __name__ == "__main__":
    serve(desk=desk, audit=audit, responses_audit=lambda: audit(responses=True))
