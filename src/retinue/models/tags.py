"""Separating an answer from the reasoning and the calls that open models write into their text."""

import re

_OPENERS = {"<think>": "</think>", "<thinking>": "</thinking>", "<tool_call>": "</tool_call>"}
_CALL = "<tool_call>"
_TAGS = [*_OPENERS, "</think>"]
_MARK = re.compile("|".join(["`+", *_TAGS]))
_LONGEST_TAG = max(map(len, _OPENERS.values()))


class TaggedText:
    """Reads a reply's text, whole or in pieces of any size, with the same outcome.

    A tag inside backticks is only text, and so is an opening `<think>` in the middle of a line.
    """

    def __init__(self) -> None:
        self.calls: list[str] = []
        """What each `<tool_call>` block holds."""
        self._answer: list[str] = []
        self._reasoning: list[str] = []
        self._unread = ""
        self._space = ""
        """Line breaks that are held back, since they are no part of the answer if a tag follows."""
        self._opener: str | None = None
        self._inside: list[str] = []
        self._backticks = 0
        self._after_a_tag = self._seen_an_opener = False

    @property
    def answer(self) -> str:
        return "".join(self._answer)

    @property
    def reasoning(self) -> str:
        return "\n".join(filter(None, map(str.strip, self._reasoning)))

    def feed(self, piece: str, *, last: bool = False) -> str:
        """Returns the text that is now known to be part of the answer.

        Only a lone `</think>` can take that back: all before it then turns out to be reasoning.
        """
        text, shown = self._unread + piece, list[str]()
        place = 0
        while place < len(text):
            step = self._read_block if self._opener else self._read_answer
            if (reached := step(text, place, last, shown)) == place:
                break
            place = reached
        self._unread = text[place:]
        if last:
            self._finish(shown)
        return "".join(shown)

    def _read_block(self, text: str, place: int, last: bool, _: list[str]) -> int:
        closer = _OPENERS[self._opener or ""]
        if (end := text.find(closer, place)) < 0:
            end = len(text) if last else max(place, len(text) - len(closer))
            self._inside.append(text[place:end])
            return end
        self._inside.append(text[place:end])
        self._close()
        return end + len(closer)

    def _read_answer(self, text: str, place: int, last: bool, shown: list[str]) -> int:
        mark = _MARK.search(text, place)
        if not mark or (not last and mark[0][0] == "`" and mark.end() == len(text)):
            end = mark.start() if mark else len(text) if last else _before_a_begun_tag(text, place)
            self._say(text[place:end], shown)
            return end
        self._say(text[place : mark.start()], shown)
        tag, starts_a_line = mark[0], not self._answer or "\n" in self._space
        if tag[0] == "`":
            self._backticks = 0 if self._backticks == len(tag) else self._backticks or len(tag)
        elif not self._backticks and (tag == _CALL or (tag in _OPENERS and starts_a_line)):
            self._opener, self._seen_an_opener = tag, self._seen_an_opener or tag != _CALL
            return mark.end()
        elif not self._backticks and tag == "</think>" and not self._seen_an_opener:
            self._reasoning.append(self.answer)
            self._answer, self._space, self._after_a_tag, self._seen_an_opener = [], "", True, True
            self.calls.clear()
            shown.clear()
            return mark.end()
        self._seen_an_opener |= tag == "<think>"
        self._say(tag, shown)
        return mark.end()

    def _say(self, text: str, shown: list[str]) -> None:
        text = text.lstrip() if self._after_a_tag else text
        if words := text.rstrip() or (text if self._is_within_a_line else "").partition("\n")[0]:
            words += text[len(words) :].partition("\n")[0]
            said = (self._space if self._answer or not self._after_a_tag else "") + words
            self._answer.append(said)
            shown.append(said)
            self._space, self._after_a_tag = text[len(words) :], False
        else:
            self._space += text

    @property
    def _is_within_a_line(self) -> bool:
        return bool(self._answer) and not self._space

    def _close(self) -> None:
        held = "".join(self._inside)
        if self._opener == _CALL:
            self.calls += held.split(_CALL)  # a model may open the next without closing one
        else:
            self._reasoning.append(held)
        self._opener, self._inside, self._after_a_tag = None, [], True

    def _finish(self, shown: list[str]) -> None:
        held = "".join(self._inside)
        if self._opener == _CALL and self._answer and not held.lstrip().startswith(("{", "[", "<")):
            self._opener, self._after_a_tag = None, False  # a sentence that only names the tag
            self._say(_CALL + held, shown)
        elif self._opener:
            self._close()
        if self._space and not self._after_a_tag:
            self._answer.append(self._space)
            shown.append(self._space)


def _before_a_begun_tag(text: str, place: int) -> int:
    start = text.rfind("<", max(place, len(text) - _LONGEST_TAG))
    return start if start >= 0 and any(t.startswith(text[start:]) for t in _TAGS) else len(text)
