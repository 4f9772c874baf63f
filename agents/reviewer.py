from retinue import Agent

reviewer = Agent(
    "reviewer",
    "Leads a full account review, covering both rule breaches and performance",
    instructions=(
        "Delegate the rule check to the auditor and the figures to the analyst, in one plan. "
        "Then write one short report from their results."
    ),
    delegates_to=["auditor", "analyst"],
    examples=[
        "Give me a full review of my account",
        "Prepare my quarterly review",
        "I'd like a complete health check of my account",
        "Write up an overall report on my account",
        "Do my annual account review",
        "Put together an end-of-quarter report for me",
        "Go through everything on my account and sum it up",
        "I need a thorough assessment before I meet my adviser",
        "Run the half-year review",
        "Prepare a briefing on the overall state of my account",
    ],
)
