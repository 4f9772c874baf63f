"""Separating an answer from the reasoning and the calls that open models write into their text."""

import json
import re
from dataclasses import dataclass, field
from typing import Literal

from retinue.core.text import storable, unfenced
from retinue.models.echo import TargetModel

Tags = Literal["none", "paired", "any"]
"""What a model's text may hold. With "any", a lone `</think>` also ends its reasoning.

With "none", only a block of reasoning at the very start counts, which a prompt may ask for.
"""

_UNTAGGED_MODELS = re.compile(r"(^|[/:])(gpt-\d|o\d|chatgpt|gemini)", re.IGNORECASE)
_TAGS = ("<think>", "<thinking>", "</think>", "<tool_call>")
_TAG = re.compile("|".join(_TAGS))
_LONGEST_TAG = len("</thinking>")
_OPENING = re.compile(r"\s*<(think|thinking)>")

# Backticks make code only if they are closed: a fence before the next opens, a span on its line.
_CODE = (
    r"^[ \t]*+(?P<fence>`{3,}+)[^`\n]*+\n(?:(?![ \t]*+(?P=fence))[^\n]*+\n)*+[ \t]*+`++[ \t\r]*+$"
    r"|(?<![A-Za-z`])(?P<span>`++)(?!\s)[^\n]*?(?<!`)(?P=span)(?!`)"
)
# JSON, XML, or a name with or without arguments. Other words after the tag only speak of it.
_CALL = (
    r"<tool_call>(?=\s*+(?:[{\[]|```|[\w.-]*+\s*+<(?!/)|[\w.-]++\s?[({])|\n?\w++\n?</tool_call>)"
    r"(?:(?!</?tool_call>).)*+"
)
_THOUGHT = r"^[ \t]*+<(?P<thought>think|thinking)>"
_NAMED_IN_A_SENTENCE = r"""<think>[^\n<]*+</think>|(?<=[ "'(])</think>(?= [a-z]|[.,;:"')])"""
_FLAGS = re.MULTILINE | re.DOTALL
_LONE = re.compile(
    f"{_CODE}|{_THOUGHT}|{_NAMED_IN_A_SENTENCE}|{_CALL}</tool_call>|(?P<lone></think>)", _FLAGS
)
_BLOCK = re.compile(
    rf"{_CODE}|{_THOUGHT}(?P<held>.*?)(?:</(?P=thought)>|\Z)"
    rf"|(?P<calls>(?:{_CALL}(?:</tool_call>)?\s*+)++)",
    _FLAGS,
)
_SENTENCE_ENDS = tuple("\n.!?\u3002\uff01\uff1f")


@dataclass
class TaggedText:
    answer: str
    reasoning: str = ""
    calls: list[str] = field(default_factory=list)
    """What each `<tool_call>` block holds."""


def tags_of(target: TargetModel) -> Tags:
    is_untagged = target.is_claude or target.family == "google"
    return "none" if is_untagged or _UNTAGGED_MODELS.search(target.model) else "any"


def read_tags(text: str, tags: Tags) -> TaggedText:
    """A tag is only text in code, in a reply that is JSON, and in the middle of a sentence."""
    if not _TAG.search(text) or _is_json(text):
        return TaggedText(text)
    thought = ""
    if opening := _OPENING.match(text):
        thought, _, text = text[opening.end() :].partition(f"</{opening[1]}>")
        text = text.lstrip()
    elif tags == "any" and (lone := _lone_tag(text)):
        thought, text = text[: lone.start()], text[lone.end() :].lstrip()
    if tags == "none" or _is_json(text):
        return TaggedText(text, thought.strip())
    parts, thoughts, calls, place = list[str](), [thought], list[str](), 0
    for block in _BLOCK.finditer(text):
        before = text[place : block.start()]
        if block["thought"]:
            thoughts.append(block["held"])
        elif block["calls"] and not _is_quoted(block, place):
            held = block["calls"].split("<tool_call>")[1:]
            calls += [each.partition("</tool_call>")[0] for each in held]
        else:
            continue
        parts.append(before.lstrip() if place or before.isspace() else before)
        place = block.end()
    rest = text[place:].lstrip() if place else text
    answer = "".join(parts) + rest if rest else _up_to_last_breaks("".join(parts))
    return TaggedText(answer, "\n".join(filter(None, map(str.strip, thoughts))), calls)


def _lone_tag(text: str) -> re.Match[str] | None:
    first = next((mark for mark in _LONE.finditer(text) if mark["lone"] or mark["thought"]), None)
    return first if first and first["lone"] else None


def _is_quoted(calls: re.Match[str], since: int) -> bool:
    """Calls that are meant come after a line or a sentence, or else they end the reply."""
    text, start = calls.string, calls.start()
    while start > since and text[start - 1] in " \t":
        start -= 1
    is_last = calls.end() == len(text) and calls[0].rstrip().endswith((">", "}"))
    return not (start == since or text[start - 1] in _SENTENCE_ENDS or is_last)


def _is_json(text: str) -> bool:
    try:
        json.loads(unfenced(text), strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _up_to_last_breaks(text: str) -> str:
    words = text.rstrip()
    return words + text[len(words) :].partition("\n")[0]


class TaggedStream:
    """Passes on as much of a stream as is sure to be the start of `read_tags`' answer.

    From a tag whose meaning depends on what follows, it waits for the whole reply. Only a lone
    `</think>` can take back what was passed on.
    """

    def __init__(self, tags: Tags) -> None:
        self.tags = tags
        self._shown: list[str] = []
        self._space: list[str] = []
        """Line breaks that are held back, since they are no part of the answer if a tag follows."""
        self._unread = self._closer = ""
        self._has_reasoned = self._waits = False

    def feed(self, piece: str) -> str:
        if self._waits:
            return ""
        text, self._unread = self._unread + piece, ""
        if self._closer:
            _, closed, after = text.partition(self._closer)
            if not closed:
                self._unread = text[-_LONGEST_TAG:]
                return ""
            return self._after_reasoning(after)
        if self.tags == "none" and self._shown:
            return self._say(text)
        if not (tag := _TAG.search(text)):
            end = _before_a_begun_tag(text)
            self._unread = text[end:]
            return self._say(text[:end])
        said, after = self._say(text[: tag.start()]), text[tag.end() :]
        if not self._has_reasoned and not self._shown and _OPENING.match(tag[0]):
            self._closer = f"</{tag[0][1:]}"
            return self.feed(after)
        if self.tags == "none":
            return said + self._say(tag[0] + after)
        if tag[0] == "</think>" and self._is_surely_lone():
            return self._after_reasoning(after)
        self._waits = True
        return said

    def rest(self, answer: str) -> str:
        """What is still to be passed on, once the answer is known."""
        return answer.removeprefix(storable("".join(self._shown)))

    def _is_surely_lone(self) -> bool:
        before = "".join([*self._shown, *self._space])
        return (
            self.tags == "any"
            and not self._has_reasoned
            and not before.lstrip().startswith(("{", "[", '"', "`"))
            and not before.endswith(tuple(" \"'("))
            and "`" not in re.sub(_CODE, "", f"{before}<", flags=_FLAGS)
        )

    def _after_reasoning(self, text: str) -> str:
        self._shown, self._space, self._closer, self._has_reasoned = [], [], "", True
        return self.feed(text)

    def _say(self, text: str) -> str:
        if self._has_reasoned and not self._shown:
            text = text.lstrip()
        is_within_a_line = self._shown and not self._space
        said = _up_to_last_breaks(text) if text.strip() or is_within_a_line else ""
        held = text[len(said) :]
        if said:
            said, self._space = "".join(self._space) + said, []
            self._shown.append(said)
        if held:
            self._space.append(held)
        return said


def _before_a_begun_tag(text: str) -> int:
    start = text.rfind("<", max(0, len(text) - _LONGEST_TAG))
    return start if start >= 0 and any(t.startswith(text[start:]) for t in _TAGS) else len(text)
