"""A float as a person should read it: with every digit that counts, and no binary noise."""

_NOISE = 0.00005  # less than the smallest unit that money is kept in


def written(value: float, grouping: str = "") -> str:
    """Write the number. With a `grouping` of ",", its thousands are set apart."""
    if abs(value) >= 1e13:  # 15 digits no longer reach the cents
        return format(round(value, 2), grouping).removesuffix(".0")
    # A long sum errs in its last digits, which leaves a run of zeros or nines before them.
    short = float(f"{value:.11g}")
    is_noisy = short == float(f"{value:.13g}") and abs(short - value) < _NOISE
    return format(short if is_noisy else value, f"{grouping}.15g")
