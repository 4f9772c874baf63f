from retinue import Agent
from tools.systems import explain_error, service_status

technical = Agent(
    "technical",
    "Outages, error codes, and trouble with the app or logging in",
    instructions="Look up the status or the error code, then say what is wrong and what to do.",
    tools=[explain_error, service_status],
    keywords=["outage"],
    patterns=[r"\bE\d{3}\b"],
    examples=[
        "The app keeps crashing",
        "I can't log in",
        "Is the website down?",
        "Prices are not updating on my screen",
        "I get an error when I open the mobile app",
        "Everything is loading very slowly today",
        "It keeps signing me out",
        "The order page froze",
        "Are your systems working right now?",
        "My phone shows a timeout message",
        "The charts will not load",
        "What does this error code mean?",
    ],
)
