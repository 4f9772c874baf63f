"""Retinue, with its defaults but for the limits that a plan of this width needs."""

from retinue import Agent, Endpoint, Team
from teams.roles import BILLING, KEYWORD, LEAD, MODEL, TECH, TRIAGE, WIDTH, WORKER, refund
from teams.serving import serve


def desk():
    agents = [_agent(BILLING, tools=[refund], keywords=[KEYWORD]), _agent(TECH)]
    return _team(TRIAGE, agents)


def audit(**keys):
    limits = {"subtasks": WIDTH, "model_calls": WIDTH + 2}
    return _team(LEAD, [_agent(WORKER)], max_agents=WIDTH, limits=limits, **keys)


def _agent(role, **keys):
    return Agent(role.name, role.description, instructions=role.instructions, **keys)


def _team(supervisor, agents, api="chat", **keys):
    model = Endpoint(f"openai:{MODEL}", api=api)
    return Team(agents, model=model, supervisor={"instructions": supervisor.instructions}, **keys)


def _answering(team):
    async def answer(request):
        run = await team.arun(request)
        if run.status != "done":
            raise RuntimeError(run.reason)
        return run.answer

    return answer


def serve_with(answering):
    serve(
        desk=lambda: answering(desk()),
        audit=lambda: answering(audit()),
        responses_audit=lambda: answering(audit(api="responses")),
        stored_audit=lambda: answering(audit(store="runs.db")),
    )


if __name__ == "__main__":
    serve_with(_answering)
