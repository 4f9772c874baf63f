"""Shares with their uncertainty, for the benchmarks' reports."""

from scipy.stats import binomtest


def share(hits: int, trials: int) -> str:
    """With Wilson's 95% interval."""
    if not trials:
        return "none"
    low, high = binomtest(hits, trials).proportion_ci(method="wilson")
    return f"{hits / trials:.1%} ({low:.1%} to {high:.1%})"
