"""Checking trades against the rules."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Annotated

from pydantic import Field

from tools.ledger import Trade, gain, lots_sold, read_trades

WASH_SALE_DAYS = 30
LARGEST_ORDER = 25_000
RESTRICTED = {"EMBR": (date(2026, 6, 1), date(2026, 7, 15))}
"""While the firm advises a company, its stock may not be traded."""

HowMany = Annotated[int, Field(ge=1, le=200, description="how many of the latest trades")]


def transaction_history(last: HowMany = 10) -> str:
    """List the client's latest trades, without checking them."""
    return "\n".join(str(trade) for trade in read_trades()[-last:])


def check_compliance(last: HowMany = 10) -> str:
    """Check the client's latest trades for wash sales, restricted stocks and oversized orders."""
    trades = read_trades()
    checked = {trade: "; ".join(breaches(trade, trades)) for trade in trades[-last:]}
    flagged = [f"{trade} {found}." for trade, found in checked.items() if found]
    clean = [f"T{trade.id}" for trade, found in checked.items() if not found]
    summary = f"{len(flagged)} of the last {len(checked)} trades broke a rule."
    return "\n".join([summary, *flagged, f"Compliant: {', '.join(clean) or 'none'}."])


def breaches(trade: Trade, trades: Sequence[Trade]) -> Iterator[str]:
    if trade.side == "sell" and (wash := _wash_sale(trade, trades)):
        yield wash
    start, end = RESTRICTED.get(trade.symbol, (date.max, date.max))
    if start <= trade.day <= end:
        yield f"is in a stock on the restricted list from {start} to {end}"
    if trade.value > LARGEST_ORDER:
        yield f"is over the ${LARGEST_ORDER:,} limit on one order"


def _wash_sale(sale: Trade, trades: Sequence[Trade]) -> str | None:
    """US tax law disallows a loss as far as the shares are replaced within 30 days either side."""
    sold = lots_sold(trades)
    loss = -gain(sale, sold[sale])
    gone = sum((lots for other, lots in sold.items() if other.id <= sale.id), Counter[Trade]())
    replacements = {
        purchase: purchase.shares - gone[purchase]
        for purchase in trades
        if (purchase.side, purchase.symbol) == ("buy", sale.symbol)
        and abs((purchase.day - sale.day).days) <= WASH_SALE_DAYS
        and purchase not in sold[sale]
        and purchase.shares > gone[purchase]
    }
    if loss <= 0 or not replacements:
        return None
    disallowed = loss * min(1, sum(replacements.values()) / sale.shares)
    bought = ", ".join(f"T{purchase.id}" for purchase in replacements)
    return (
        f"is a wash sale: it lost ${loss:,.2f} and {bought} bought {sale.symbol} within "
        f"{WASH_SALE_DAYS} days, so ${disallowed:,.2f} of the loss is not deductible"
    )
