"""What long tasks, long threads and wide plans add to a SQLite store and to a checkpointer."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests/storage"))
from test_storage_growth import bytes_per_turn, checkpointed_bytes

if __name__ == "__main__":
    for long in ("task", "thread"):
        with tempfile.TemporaryDirectory() as folder:
            early, late = bytes_per_turn(Path(folder), long)
        print(
            f"{long}: {early:,.0f} bytes for each of turns 11 to 20, and {late:,.0f} for each of "
            f"turns 21 to 200, {late / early:.2f} times"
        )
    for long, size in (("plan", 500), ("thread", 50)):
        few, many = checkpointed_bytes(long, size), checkpointed_bytes(long, 10 * size)
        print(
            f"{long} under a checkpointer: {few:,.0f} bytes for each of {size}, and {many:,.0f} "
            f"for each of {10 * size:,}, {many / few:.2f} times"
        )
