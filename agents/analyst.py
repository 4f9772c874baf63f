from retinue import Agent
from tools.portfolio import positions, profit_and_loss

analyst = Agent(
    "analyst",
    "Portfolio figures: holdings, cash, gains and losses",
    instructions="Answer with figures from your tools.",
    tools=[positions, profit_and_loss],
    keywords=["portfolio", "holdings"],
    examples=[
        "What is my account worth?",
        "How much cash do I have?",
        "Which stock has made me the most money?",
        "How have my investments done this year?",
        "What is my biggest position?",
        "Break down my gains and losses by stock",
        "Am I too concentrated in one company?",
        "How many shares do I own of each stock?",
        "What was my worst investment?",
        "Am I up or down overall?",
        "Show my asset allocation",
        "How much profit have I realised so far?",
    ],
)
