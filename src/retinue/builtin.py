"""The team that an installed package has when no other is given."""

from retinue.core.agent import Agent


def agents() -> list[Agent]:
    # No keywords: one match would route a two-part request whole to a single agent.
    return [_analyst(), _coder(), _writer()]


def _analyst() -> Agent:
    return Agent(
        "analyst",
        "Answers questions from the attached data: counts, totals, rankings, lookups and charts",
        instructions=(
            "Answer from the attached data with the sql tool. Write one simple query that does all "
            "the filtering, arithmetic and sorting, and gives names rather than ids. If it fails, "
            "correct it. Give only figures that a query returned, pass on any warning, and be "
            "brief. If the data cannot answer, say so."
        ),
        tools=["sql", "chart"],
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
            "How many orders are there?",
            "How many students do we have?",
            "How many suppliers are based in Spain?",
            "How many books were published before 1990?",
            "How many different brands do we stock?",
            "Count the rows",
            "Count the vehicles in each depot",
            "What is the total amount in this spreadsheet?",
            "What was our revenue in the second quarter?",
            "What is the average salary?",
            "Which author has the most titles?",
            "Who is our biggest donor?",
            "What is the most expensive item?",
            "List the names of the courses taught by Okafor",
            "Add up the cost column of the CSV",
            "Draw a bar chart of visits per clinic",
            "Plot monthly rainfall as a line",
            "Make a pie chart of spending by department",
            "Graph the top ten cities by bookings",
        ],
    )


def _coder() -> Agent:
    return Agent(
        "coder",
        "Programs in Python: calculations, maths, scripts, simulations, games and bug fixes",
        instructions=(
            "Work things out by running Python, never in your head. Save a program that is asked "
            "for as a file, and run it before you say that it works. Report what it printed."
        ),
        tools=["exec_python", "python_input", "read_file", "write_file", "edit_file", "list_files"],
        examples=[
            "Write a Python function that reverses a linked list",
            "Write a script to rename photos by date",
            "Build a tic-tac-toe game for the terminal",
            "Fix the bug in parser.py",
            "Why does this code raise a KeyError?",
            "Add unit tests for the cart module",
            "Refactor this class and check that it still runs",
            "Run this snippet and tell me what it prints",
            "Implement binary search",
            "Make a command-line to-do app",
            "Give me a regular expression for postcodes, and test it",
            "Convert this JSON to YAML with a program",
            "Calculate 17 to the power of 23",
            "What is the square root of 7921?",
            "What is 348 times 912?",
            "Compute the factorial of 40",
            "Is 104729 a prime number?",
            "Work out the compound interest on 5,000 at 4% over 12 years",
            "Solve 3x + 7 = 52",
            "Simulate ten thousand dice rolls",
            "How many ways can you choose 5 cards from 52?",
            "Use Python to find the SHA-256 of this string",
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
