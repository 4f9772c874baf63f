"""What the account holds, and how it has done."""

from collections import defaultdict

from tools.ledger import cash, gain, holdings, lots_sold, read_trades
from tools.market import TODAY, closing_prices


def positions() -> str:
    """The shares that the client holds, their value today, and the cash."""
    trades = read_trades()
    held = holdings(trades)
    values = {symbol: shares * closing_prices(symbol)[TODAY] for symbol, shares in held.items()}
    total = sum(values.values()) + cash(trades)
    lines = [
        f"{symbol}: {held[symbol]} shares worth ${value:,.2f} ({value / total:.0%})"
        for symbol, value in sorted(values.items(), key=lambda item: -item[1])
    ]
    return "\n".join(
        [f"The account is worth ${total:,.2f}.", *lines, f"Cash: ${cash(trades):,.2f}"]
    )


def profit_and_loss() -> str:
    """The client's realised gains and losses this year, by stock, best first."""
    gains: dict[str, float] = defaultdict(float)
    for sale, lots in lots_sold(read_trades()).items():
        gains[sale.symbol] += gain(sale, lots)
    ranked = sorted(gains.items(), key=lambda item: -item[1])
    lines = [f"{symbol}: {_signed(amount)}" for symbol, amount in ranked]
    return "\n".join([f"In all: {_signed(sum(gains.values()))}", *lines])


def _signed(amount: float) -> str:
    return f"a {'loss' if amount < 0 else 'gain'} of ${abs(amount):,.2f}"
