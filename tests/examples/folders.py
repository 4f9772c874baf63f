"""What a page's shell examples take for granted: the reader's own team and files."""

import sqlite3
from contextlib import closing

SALES = [("region", "revenue"), ("North", 81250), ("South", 64900)]
TEAM = """
agents:
  - {name: billing, description: Invoices and refunds, tools: [my_tools:refund], keywords: invoice,
     examples: [I was charged twice, Send me my invoice, I want my money back]}
  - {name: tech, description: Bugs and outages, examples: [The app crashes, I cannot log in]}
  - {name: analyst, description: Charts, tools: [sql, chart]}
  - {name: labeller, description: Labels notes}
"""


def with_data(folder):
    from openpyxl import Workbook

    (folder / "sales.csv").write_text("".join(f"{name},{sold}\n" for name, sold in SALES))
    workbook = Workbook()
    for row in SALES:
        workbook.active.append(row)
    workbook.save(folder / "sales.xlsx")
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        database.executescript("CREATE TABLE orders AS SELECT 1 AS id, 'cancelled' AS status")


def with_a_repository(folder):
    (folder / "shop").mkdir()
    (folder / "shop/cart.py").write_text("def total(prices):\n    return sum(prices)\n")


def with_a_team(folder):
    with_data(folder)
    (folder / "team.yaml").write_text(TEAM)
    (folder / "my_tools.py").write_text("def refund(order: int) -> str:\n    return 'Refunded.'\n")
    (folder / "notes.csv").write_text("text\nIt came late\nThe box was wet\n")


WITH_A_TEAM = "console durability mapping protocols routing server testing".split()
FOLDERS = {
    "README.md": with_data,
    "sql.md": with_data,
    "folders.md": with_a_repository,
    **{f"{page}.md": with_a_team for page in WITH_A_TEAM},
}
