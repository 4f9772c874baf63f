"""How a SQLite store grows with the length of a task, and of a thread."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from test_stores import bytes_stored

if __name__ == "__main__":
    for long in ("task", "thread"):
        with tempfile.TemporaryDirectory() as folder:
            short_size, long_size = (bytes_stored(Path(folder), long, turns) for turns in (20, 200))
        print(f"{long}: {short_size:,} and {long_size:,} bytes, {long_size / short_size:.1f} times")
