"""Retinue as a LangGraph host runs it, which also fills in the graph's state."""

from teams.with_retinue import serve_with


def _answering(team):
    async def answer(request):
        return (await team.graph.ainvoke({"messages": request}))["messages"][-1].text

    return answer


if __name__ == "__main__":
    serve_with(_answering)
