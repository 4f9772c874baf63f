"""A stand-in for a capable model, which does what the docs' requests ask with the tools it has."""

import re

from retinue.testing import call, handoff

BY_REGION = "SELECT region, sum(revenue) AS revenue FROM sales GROUP BY 1 ORDER BY 2 DESC"
CALLS = {
    r"Refund (\d+) dollars on order (\d+)": lambda dollars, order: call(
        "refund", order=int(order), dollars=int(dollars)
    ),
    r"charged twice(?: for order (\d+))?": lambda order: call("refund", order=int(order or 7)),
    r"Where is order (\d+)": lambda order: call("find_order", order=int(order)),
    "orders were cancelled": lambda: call(
        "sql", query="SELECT count(*) FROM orders WHERE status = 'cancelled'"
    ),
    "region sold the most": lambda: call("sql", query=BY_REGION),
    "[Cc]hart": lambda: call("chart", query=BY_REGION, kind="bar", title="Revenue"),
    "Add a discount": lambda: call("write_file", path="discount.py", content="OFF = 10\n"),
}
SPECIALISTS = {
    "charged|invoice": "billing",
    "crash": "tech",
    "discount": "coder",
    "[Cc]hart|region|orders": "analyst",
}


def obliging(request):
    """It makes the call that the request needs, and then answers with that call's result."""
    if request.messages[-1]["role"] == "tool":
        return request.last
    offered = {tool.get("name") for tool in request.tools}
    if "verdict" in offered:
        return call("verdict", unmet=[])
    for words, agent in SPECIALISTS.items():
        is_a_colleague = agent != request.agent and f"'{agent}'" in str(request.tools)
        if is_a_colleague and re.search(words, request.last):
            return handoff(agent)
    for words, make in CALLS.items():
        if (found := re.search(words, request.last)) and make(*found.groups())["name"] in offered:
            return make(*found.groups())
    return "I have looked into it."
