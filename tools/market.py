"""A made-up market: six invented companies, with the same prices on every machine."""

import random
from datetime import date, timedelta
from functools import cache
from typing import Annotated

COMPANIES = {
    "ALDR": "Alder Robotics",
    "BRKW": "Brickwater Energy",
    "CIRQ": "Cirque Software",
    "DUNE": "Dunefield Foods",
    "EMBR": "Ember Biotech",
    "FJRD": "Fjordline Shipping",
}

Stock = Annotated[str, "the symbol or the company's name, as the client gave it"]

FIRST_DAY, TODAY = date(2026, 1, 5), date(2026, 6, 30)
_DAYS = (FIRST_DAY + timedelta(days) for days in range((TODAY - FIRST_DAY).days + 1))
TRADING_DAYS = [day for day in _DAYS if day.weekday() < 5]


@cache
def closing_prices(symbol: str) -> dict[date, float]:
    walk = random.Random(symbol)
    price, prices = 40 + 160 * walk.random(), {}
    for day in TRADING_DAYS:
        price *= 0.97 + 0.06 * walk.random()
        prices[day] = round(price, 2)
    return prices


def find_symbol(name: str) -> str:
    """The symbol for a symbol or a company's name."""
    wanted = name.strip().casefold()
    for symbol, company in COMPANIES.items():
        if wanted in (symbol.casefold(), company.casefold(), company.split()[0].casefold()):
            return symbol
    raise ValueError(f"{name!r} is not listed. The symbols are {', '.join(COMPANIES)}.")


def quote(symbol: Stock) -> str:
    """Today's price of a stock, and its change since the day before."""
    symbol = find_symbol(symbol)
    *_, before, now = closing_prices(symbol).values()
    return f"{symbol} ({COMPANIES[symbol]}) is at ${now:,.2f}, {now / before - 1:+.1%} today."
