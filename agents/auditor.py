from retinue import Agent
from tools.compliance import check_compliance, transaction_history

auditor = Agent(
    "auditor",
    "Compliance: trade history, wash sales and other rule breaches",
    instructions="Check the trades with your tools. Report each breach with its trade and rule.",
    tools=[check_compliance, transaction_history],
    keywords=["compliance", "compliant", "audit", "wash sale", "wash sales"],
    examples=[
        "Did any of my recent trades break a rule?",
        "Show me my transaction history",
        "List the trades I made lately",
        "Was that sale at a loss allowed for tax purposes?",
        "Have I traded anything on the restricted list?",
        "Review my account for violations",
        "Are my orders within the firm's limits?",
        "What were my last ten transactions?",
        "Can I deduct the loss on the shares I sold and bought back?",
        "Look over my activity for anything a regulator would flag",
        "Is there a problem with any trade I made this month?",
        "Pull up the record of what I bought and sold",
    ],
)
