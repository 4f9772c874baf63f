"""The team that an installed package has when no other is given."""

from retinue.core.agent import Agent


def agents() -> list[Agent]:
    # No keywords: one match would route a two-part request whole to a single agent.
    return [_analyst(), _writer()]


def _analyst() -> Agent:
    return Agent(
        "analyst",
        "Answers questions from the attached database: counts, totals, rankings, lists and lookups",
        instructions=(
            "Answer from the attached SQLite databases with the sql tool. Give names rather than "
            "ids, and only figures that a query returned. If the data cannot answer, say so."
        ),
        tools=["sql"],
        examples=[
            "Break down the shipments by warehouse",
            "What tables does this database have?",
            "Look up the phone number on file for this supplier",
            "Show me the five newest support tickets",
            "Median delivery time per region, please",
            "Are there any duplicate rows in the accounts table?",
            "What share of subscriptions were cancelled last quarter?",
            "Rank the stores by profit margin",
            "Find all patients admitted after March",
            "How many sensors reported a fault yesterday?",
            "Which warehouse holds the least stock?",
            "When did we last receive a payment from Acme?",
            "Give me the sum of refunds for each month",
            "Compare this year's signups with last year's",
            "Who manages the Berlin office?",
            "Is any product priced below its cost?",
            "Query the data for overdue loans",
            "What's the mean exam score in each class?",
            "I need the number of flights delayed by over an hour",
            "Pull the records of members whose plan has expired",
        ],
    )


def _writer() -> Agent:
    return Agent(
        "writer",
        "Writes and edits text: emails, letters, notes, posts, summaries and poems",
        instructions=(
            "Write what is asked for, clearly and briefly, and reply with that text alone. "
            "Use the facts you are given exactly, and invent none."
        ),
        examples=[
            "Draft a thank-you note to a colleague",
            "Write an email asking to move Friday's meeting",
            "Make this paragraph sound more formal",
            "Proofread my cover letter",
            "Compose an apology for the late delivery",
            "Give me a catchy slogan for a bakery",
            "Shorten this text to two sentences",
            "Write a poem about autumn",
            "Reword this so that it is friendlier",
            "I need an out-of-office reply",
            "Put together an invitation to the summer party",
            "Fix the grammar in this sentence",
            "Write a blog post on working from home",
            "Suggest a subject line for my newsletter",
            "Turn these bullet points into prose",
            "Help me word a resignation letter",
            "Draft a tweet announcing our new app",
            "Summarise the following passage",
            "Write a short toast for my sister's wedding",
            "Reply politely to decline this offer",
        ],
    )
