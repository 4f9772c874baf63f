"""One client's account. It is seeded on first use, and kept in RETINUE_HOME from then on."""

import os
import random
import sqlite3
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from tools.market import COMPANIES, TRADING_DAYS, closing_prices

OPENING_CASH = 150_000
COMMISSION = 4.95
_SEED = 25


@dataclass(frozen=True)
class Trade:
    id: int
    day: date
    side: str
    symbol: str
    shares: int
    price: float

    @property
    def value(self) -> float:
        return self.shares * self.price

    def __str__(self) -> str:
        verb = "bought" if self.side == "buy" else "sold"
        return f"T{self.id} ({self.day}, {verb} {self.shares} {self.symbol} at ${self.price:,.2f})"


@contextmanager
def ledger() -> Iterator[sqlite3.Connection]:
    """One transaction on the ledger, which nobody else changes meanwhile."""
    home = Path(os.environ.get("RETINUE_HOME") or ".retinue")
    home.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(home / "ledger.sqlite", timeout=30)) as database, database:
        database.execute("BEGIN IMMEDIATE")
        if database.execute("PRAGMA user_version").fetchone() == (0,):
            database.execute(
                "CREATE TABLE trades (id INTEGER PRIMARY KEY, day, side, symbol, shares, price)"
            )
            database.execute("CREATE TABLE tickets (id INTEGER PRIMARY KEY, summary)")
            database.executemany("INSERT INTO trades VALUES (NULL, ?, ?, ?, ?, ?)", _history())
            database.execute("PRAGMA user_version = 1")
        yield database


def read_trades(database: sqlite3.Connection | None = None) -> list[Trade]:
    """Oldest first."""
    if database is None:
        with ledger() as database:
            return read_trades(database)
    rows = database.execute("SELECT * FROM trades ORDER BY id")
    return [Trade(id, date.fromisoformat(day), *rest) for id, day, *rest in rows]


def holdings(trades: Sequence[Trade]) -> Counter[str]:
    held: Counter[str] = Counter()
    for trade in trades:
        held[trade.symbol] += trade.shares if trade.side == "buy" else -trade.shares
    return +held


def cash(trades: Sequence[Trade]) -> float:
    moved = sum(trade.value if trade.side == "sell" else -trade.value for trade in trades)
    return OPENING_CASH + moved - COMMISSION * len(trades)


def lots_sold(trades: Sequence[Trade]) -> dict[Trade, Counter[Trade]]:
    """For each sale, how many shares it took from which purchase: first in, first out."""
    shares: dict[str, deque[Trade]] = {symbol: deque() for symbol in COMPANIES}
    sold = {}
    for trade in trades:
        if trade.side == "buy":
            shares[trade.symbol].extend([trade] * trade.shares)
        else:
            sold[trade] = Counter(shares[trade.symbol].popleft() for _ in range(trade.shares))
    return sold


def gain(sale: Trade, lots: Counter[Trade]) -> float:
    return sum((sale.price - purchase.price) * shares for purchase, shares in lots.items())


def _history() -> Iterator[tuple[str, str, str, int, float]]:
    dice, symbols = random.Random(_SEED), list(COMPANIES)
    held: Counter[str] = Counter()
    for day in TRADING_DAYS[:-1:4]:
        symbol = symbols[int(dice.random() * len(symbols))]
        sells = held[symbol] > 0 and dice.random() < 0.5
        shares = held[symbol] if sells else 10 * (1 + int(dice.random() * 8))
        held[symbol] += -shares if sells else shares
        yield (
            day.isoformat(),
            "sell" if sells else "buy",
            symbol,
            shares,
            closing_prices(symbol)[day],
        )
