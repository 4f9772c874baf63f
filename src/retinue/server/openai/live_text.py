"""Which of a model's text goes out as it is written, in a protocol that can take nothing back."""

from retinue.core import events
from retinue.core.record import ROOT

HELD_CHARACTERS = 200
HELD_SECONDS = 1.0
"""A remark that leads up to a tool call is over by then, and so is never sent."""

_BREAK = "\n\n"


class LiveText:
    def __init__(self, opening: str) -> None:
        """`opening` is what the reply begins with, before the run's own answer."""
        self._opening = opening + _BREAK if opening else ""
        self._sent: list[str] = []
        self._draft: list[str] = []
        self._length, self._began, self._is_released = 0, 0.0, False
        self._sent_before_draft = self._space = ""
        self._may_be_rejected = False

    def hear(self, event: events.Event) -> str:
        """The text to send now."""
        self._may_be_rejected |= isinstance(event, events.SourcesRead)  # citations get checked
        if not isinstance(event, events.Token) or event.task != ROOT or self._may_be_rejected:
            return ""
        if not event.offset:
            self._draft, self._length, self._began, self._is_released = [], 0, event.time, False
        if event.offset != self._length:  # a piece was missed, so the rest waits for the answer
            return ""
        self._draft.append(event.text)
        self._length += len(event.text)
        if self._is_released:
            return self._send(event.text)
        if self._length < HELD_CHARACTERS and event.time - self._began < HELD_SECONDS:
            return ""
        if (draft := "".join(self._draft).lstrip())[:1] in "{[" or draft.startswith("```json"):
            self._length = -1  # a typed answer is checked, and code may read it
            return ""
        lead = _BREAK if self._sent else self._opening
        self._is_released, self._sent_before_draft = True, "".join(self._sent) + lead
        self._space = ""
        return self._send(lead + draft)

    def whole(self, reply: str) -> str:
        """All that the client will have been sent, given the run's reply."""
        if not (sent := "".join(self._sent)):
            return reply
        answer = reply.removeprefix(self._opening)
        completed = self._sent_before_draft + answer.lstrip()
        return completed if completed.startswith(sent) else sent + _BREAK + answer

    def rest_of(self, whole: str) -> str:
        return whole[sum(map(len, self._sent)) :]

    def _send(self, text: str) -> str:
        """White space at the end waits for what follows it, since an answer is trimmed."""
        text = (whole := self._space + text).rstrip()
        self._space = whole[len(text) :]
        self._sent.append(text)
        return text
