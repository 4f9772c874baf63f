"""Finding the rate of calls that a provider allows, and spacing calls out."""

from collections import deque
from threading import Lock

_PERIOD = 1.0  # seconds; a provider may count calls by the second
_FORGOTTEN_AFTER = 60.0
_LEAST_RATE = 0.5
_MEASURED_OVER = 10.0
_NOTABLE_REFUSALS = 2.5
_FEW_CALLS = 32
_BOLD, _CAREFUL = 10, 0.02  # how fast the rate grows again
_WIDEST_GAP = 0.01  # seconds; about the CPU that a row takes


class Pace:
    """Calls start freely until one is refused. Then they are spaced out, less and less over time.

    It slows down at most once a second, to what got through. Times are in seconds, from any clock.
    """

    def __init__(self) -> None:
        self.accepted_at = float("-inf")
        self._lock = Lock()
        self._starts: deque[float] = deque()
        self._refusals: deque[float] = deque()
        self._rate = self._next_start = 0.0
        self._set_at, self._boldness = float("-inf"), 0.0
        self._before: tuple[float, float] | None = None
        """The rate and the share of refusals before the last change, if that slowed calls."""

    def wait(self, now: float) -> float:
        """How long a call must wait for its turn. It then counts as started."""
        with self._lock:
            start = now
            if now - self._set_at < _FORGOTTEN_AFTER:
                start = max(now, self._next_start)
                self._next_start = start + 1 / self._rate_at(start)
            self._starts.append(start)
            for times in self._starts, self._refusals:
                while times and times[0] < now - _MEASURED_OVER:
                    times.popleft()
            return start - now

    def refused(self, now: float) -> None:
        with self._lock:
            self._refusals.append(now)
            if now - self._set_at < _PERIOD:
                return
            through, share = self._lately(now, _PERIOD)
            current = self._rate_at(now) if self._rate else 0
            is_notable = share * max(through, 1) > _NOTABLE_REFUSALS  # fewer come of mere probing
            is_the_first = now - self._set_at >= _FORGOTTEN_AFTER
            was_bold = self._boldness == _BOLD
            # A refusal among the first few calls says more of their bunching than of the rate.
            self._boldness = _BOLD if is_the_first and len(self._starts) < _FEW_CALLS else _CAREFUL
            if is_the_first:
                rate, self._before = max(through, self._lately(now, _MEASURED_OVER)[0]), None
            elif self._before and is_notable and self._before[1] * 0.7 < share < 0.5:
                # Slowing down did not help, so these refusals are not about our rate.
                rate, self._before = self._before[0] * 1.25, None
            else:
                rate = min(max(through, 0 if was_bold else current / 2), current * 0.98)
                self._before = current, share
            self._rate, self._set_at = max(rate, _LEAST_RATE), now

    def _rate_at(self, now: float) -> float:
        since = now - self._set_at
        return self._rate * (1 + 0.02 * since + self._boldness * since**2)

    def _lately(self, now: float, seconds: float) -> tuple[float, float]:
        """The calls a second that got through, and the share that was refused."""
        started, refused = (
            sum(now - seconds < time <= now for time in times)
            for times in (self._starts, self._refusals)
        )
        return max(started - refused, 0) / seconds, refused / max(started, refused, 1)


class Stagger:
    """Keeps like calls from starting together, since their replies would then queue for the CPU.

    The gaps are too small to cost time: all of the `at_once` calls start within the quickest one.
    """

    def __init__(self, at_once: int) -> None:
        self._at_once, self._quickest, self._next_start = at_once, 0.0, 0.0

    def wait(self, now: float) -> float:
        start = max(now, self._next_start)
        self._next_start = start + min(_WIDEST_GAP, 0.8 * self._quickest / self._at_once)
        return start - now

    def took(self, seconds: float) -> None:
        self._quickest = min(self._quickest or seconds, seconds)
