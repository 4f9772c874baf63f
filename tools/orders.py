"""Placing orders."""

from typing import Annotated, Literal

from pydantic import Field

from tools.compliance import breaches
from tools.ledger import COMMISSION, Trade, cash, holdings, ledger, read_trades
from tools.market import TODAY, Stock, closing_prices, find_symbol


def place_order(
    side: Literal["buy", "sell"], symbol: Stock, shares: Annotated[int, Field(gt=0)]
) -> str:
    """Buy or sell shares at today's price."""
    symbol = find_symbol(symbol)
    with ledger() as database:
        trades = read_trades(database)
        order = Trade(trades[-1].id + 1, TODAY, side, symbol, shares, closing_prices(symbol)[TODAY])
        if side == "sell" and shares > holdings(trades)[symbol]:
            return f"Rejected: the account holds {holdings(trades)[symbol]} {symbol}."
        if side == "buy" and order.value + COMMISSION > cash(trades):
            return (
                f"Rejected: it costs ${order.value:,.2f}, and the account has ${cash(trades):,.2f}."
            )
        if broken := "; ".join(breaches(order, [*trades, order])):
            return f"Rejected: this order {broken}."
        row = (order.id, TODAY.isoformat(), side, symbol, shares, order.price)
        database.execute("INSERT INTO trades VALUES (?, ?, ?, ?, ?, ?)", row)
    return f"Filled: {order}, plus ${COMMISSION} commission."
