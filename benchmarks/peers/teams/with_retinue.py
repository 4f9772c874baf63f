"""Retinue, with its defaults but for the limits that a plan of this width needs."""

from retinue import Agent, Team
from teams.roles import BILLING, KEYWORD, LEAD, MODEL, TECH, TRIAGE, WIDTH, WORKER, refund
from teams.serving import serve


def desk():
    agents = [_agent(BILLING, tools=[refund], keywords=[KEYWORD]), _agent(TECH)]
    return _team(TRIAGE, agents)


def audit(store=None):
    limits = {"subtasks": WIDTH, "model_calls": WIDTH + 2}
    return _team(LEAD, [_agent(WORKER)], max_agents=WIDTH, limits=limits, store=store)


def _agent(role, **keys):
    return Agent(role.name, role.description, instructions=role.instructions, **keys)


def _team(supervisor, agents, **keys):
    team = Team(
        agents,
        model=f"openai:{MODEL}",
        supervisor={"instructions": supervisor.instructions},
        **keys,
    )

    async def answer(request):
        run = await team.arun(request)
        if run.status != "done":
            raise RuntimeError(run.reason)
        return run.answer

    return answer


if __name__ == "__main__":
    serve(desk=desk, audit=audit, stored_audit=lambda: audit("runs.db"))
