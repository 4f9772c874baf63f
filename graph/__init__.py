"""A brokerage's desk: the team that `retinue` runs here, and the graph that Studio loads."""

from agents.analyst import analyst
from agents.auditor import auditor
from agents.care import care
from agents.reviewer import reviewer
from agents.technical import technical
from agents.trader import trader
from graph.state import GRANTS, Desk
from retinue import Team
from tools.customers import customer_of, mask_account_numbers

AGENTS = [auditor, trader, analyst, technical, care, reviewer]
GUARDS = {"request": [mask_account_numbers], "answer": [mask_account_numbers]}

team = Team(AGENTS, state=Desk, context=GRANTS, deps=customer_of, guards=GUARDS)
graph = team.graph
