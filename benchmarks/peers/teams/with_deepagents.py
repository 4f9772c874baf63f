"""deepagents at its leanest: no file tools, no general subagent, and bare compiled subagents."""

from deepagents import (
    GeneralPurposeSubagentProfile,
    HarnessProfile,
    create_deep_agent,
    register_harness_profile,
)
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import DefaultAioHttpClient

from teams.roles import BILLING, LEAD, MODEL, TECH, TRIAGE, WORKER, refund
from teams.serving import serve, with_rule

_FILE_TOOLS = "ls read_file write_file edit_file delete glob grep execute".split()

register_harness_profile(
    f"openai:{MODEL}",
    HarnessProfile(
        excluded_tools=frozenset(_FILE_TOOLS),
        general_purpose_subagent=GeneralPurposeSubagentProfile(enabled=False),
    ),
)


def desk():
    team, (billing, _) = _team(TRIAGE, {BILLING: [refund], TECH: []})
    return with_rule(_answering(billing["runnable"]), _answering(team))


def audit(*middleware, responses=False):
    return _answering(_team(LEAD, {WORKER: []}, middleware, responses)[0])


def _team(lead, tools_by_role, middleware=(), responses=False):
    model = ChatOpenAI(
        model=MODEL, use_responses_api=responses, http_async_client=DefaultAioHttpClient()
    )
    subagents = [
        {
            "name": role.name,
            "description": role.description,
            "runnable": create_agent(model, tools, system_prompt=role.instructions),
        }
        for role, tools in tools_by_role.items()
    ]
    graph = create_deep_agent(
        model, system_prompt=lead.instructions, subagents=subagents, middleware=middleware
    )
    return graph, subagents


def _answering(graph):
    async def answer(request):
        return (await graph.ainvoke({"messages": [("user", request)]}))["messages"][-1].text

    return answer


if __name__ == "__main__":
    serve(desk=desk, audit=audit, responses_audit=lambda: audit(responses=True))
