from retinue import Agent
from tools.customers import account_details
from tools.service import fees_paid, open_ticket

care = Agent(
    "care",
    "Fees, complaints and other account service",
    instructions="Be warm and brief. Open a ticket for anything that a person must follow up.",
    tools=[account_details, fees_paid, open_ticket],
    keywords=["complaint", "fee", "fees", "commission"],
    examples=[
        "How much do you charge per trade?",
        "I am unhappy with the service I received",
        "I'd like to speak to a person",
        "Please update my mailing address",
        "I want to close my account",
        "Why was I charged this month?",
        "Can someone call me back?",
        "I want a refund of those charges",
        "What have I paid you this year?",
        "I need to change the name on my account",
        "Who do I contact to give feedback?",
        "Please send me paper statements",
    ],
)
