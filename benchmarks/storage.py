"""What a turn adds to a SQLite store, early and late in a long task and in a long thread."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from test_storage_growth import bytes_per_turn

if __name__ == "__main__":
    for long in ("task", "thread"):
        with tempfile.TemporaryDirectory() as folder:
            early, late = bytes_per_turn(Path(folder), long)
        print(
            f"{long}: {early:,.0f} bytes for each of turns 11 to 20, and {late:,.0f} for each of "
            f"turns 21 to 200, {late / early:.2f} times"
        )
