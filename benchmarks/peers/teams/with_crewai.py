"""crewai: a hierarchical crew at the desk, and a tool that starts a worker for each subtask."""

import asyncio

from crewai import LLM, Agent, Crew, Process, Task
from crewai.tools import tool

from teams.roles import BILLING, LEAD, MODEL, TECH, TRIAGE, WORKER, refund
from teams.serving import serve, with_rule


def desk():
    model = LLM(model=MODEL, provider="openai")
    billing = _agent(BILLING, model, tools=[tool(refund)])
    crew = Crew(
        agents=[billing, _agent(TECH, model)],
        tasks=[Task(description="{request}", expected_output="An answer")],
        process=Process.hierarchical,
        manager_agent=_agent(TRIAGE, model, allow_delegation=True),
    )
    alone = Crew(
        agents=[billing],
        tasks=[Task(description="{request}", expected_output="An answer", agent=billing)],
    )
    return with_rule(
        _answering(lambda request: alone.kickoff({"request": request})),
        _answering(lambda request: crew.kickoff({"request": request})),
    )


def audit():
    model = LLM(model=MODEL, provider="openai")

    # Its own delegation tool drops the calls that reach a coworker who is already at work.
    @tool
    def worker(input: str) -> str:
        """Have a worker check a record."""
        return _agent(WORKER, model).kickoff(input).raw

    return _answering(_agent(LEAD, model, tools=[worker]).kickoff)


def _agent(role, model, **keys):
    return Agent(
        role=role.name, goal=role.description, backstory=role.instructions, llm=model, **keys
    )


def _answering(kickoff):
    async def answer(request):
        return (await asyncio.to_thread(kickoff, request)).raw

    return answer


if __name__ == "__main__":
    serve(desk=desk, audit=audit)
