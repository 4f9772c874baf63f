"""Words, in any case and any script."""

from collections.abc import Sequence

import regex

from retinue.core.agent import Agent
from retinue.core.folding import fold

# These scripts put no space between words (Korean: before particles), so a word may end anywhere.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}_]--{_UNSPACED}]"

_IS_LETTER = regex.compile(_LETTER, regex.V1)
_TERM = regex.compile(rf"({_LETTER}+)|({_UNSPACED}+)", regex.V1)


def has_phrase(text: str, phrase: str) -> bool:
    """Whether the phrase stands in the text as whole words. Both are already folded."""
    if phrase not in text:
        return False
    before = rf"(?<!{_LETTER})" if _IS_LETTER.match(phrase[0]) else ""
    # "c" is not a word of "c++" or "c#".
    after = rf"(?!{_LETTER}|\+\+|#(?!\w))" if _IS_LETTER.match(phrase[-1]) else r"(?!\p{M})"
    return regex.search(before + regex.escape(phrase) + after, text, regex.V1) is not None


def terms(text: str) -> list[str]:
    """The folded words of a text; pairs of characters where its script has no spaces."""
    found: list[str] = []
    for word, run in _TERM.findall(fold(text).replace("_", " ")):
        found += [word] if word else [run[i : i + 2] for i in range(max(len(run) - 1, 1))]
    return found


def profile(agent: Agent) -> str:
    """What an agent says of itself, as one text."""
    name = regex.sub(r"[_-]|(?<=\p{Ll})(?=\p{Lu})", " ", agent.name)
    return ", ".join([f"{name}: {agent.description}", *agent.keywords])


def listed(names: Sequence[str]) -> str:
    """The names as a phrase: "a, b and c". A long list is cut short."""
    *first, last = [*names[:4], f"{len(names) - 4} more"] if len(names) > 5 else names
    return f"{', '.join(first)} and {last}" if first else last
