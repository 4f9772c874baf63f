"""Looking after the client."""

from tools.ledger import COMMISSION, ledger, read_trades
from tools.market import TODAY


def fees_paid() -> str:
    """The commission on a trade, and what the client has paid this month and this year."""
    trades = read_trades()
    this_month = sum(trade.day.month == TODAY.month for trade in trades)
    return (
        f"Each trade costs ${COMMISSION}. This month: ${this_month * COMMISSION:,.2f} for "
        f"{this_month} trades. "
        f"This year: ${len(trades) * COMMISSION:,.2f} for {len(trades)} trades."
    )


def open_ticket(summary: str) -> str:
    """Record a complaint or a request for a person to follow up."""
    with ledger() as database:
        number = database.execute("INSERT INTO tickets VALUES (NULL, ?)", (summary,)).lastrowid
    return f"Opened ticket C{number}. Someone will follow up within two working days."
