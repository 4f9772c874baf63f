"""Reading the choice in a vote. A first line that only introduces the answer is no choice."""

import re

_MARKUP = "*_`\"'“” \t"
_LABEL = (
    r"(?:answer|verdict|vote|choice|decision|conclusion|recommendation|response|result|opinion"
    r"|position|assessment|analysis|evaluation|review|summary|overview|reasoning|reasons|thoughts"
    r"|considerations|findings|introduction|background|tl;?dr)"
)
_WHOSE = r"(?:(?:my|our|the|final|short|overall)\s+)*"
_LABELLED = re.compile(
    rf"{_WHOSE}(?:answer|verdict|vote|choice|decision|conclusion|recommendation)"
    r"[*_]*(?:\s*:|\s+[-–—]\s|\s+is\b:?)(.*)",
    re.I,
)
_BARE_LABEL = re.compile(_WHOSE + _LABEL)
_TITLE = re.compile(rf"(?:\S+\s+){{1,3}}{_LABEL}|{_WHOSE}{_LABEL}\s*(?::|(?:of|on|for)\s).*")
_PREAMBLE = re.compile(
    r"(?:here(?:['’]s| is| are)|let(?:['’]s| me| us) (?:think|look|see|consider|start|analy[sz]e)"
    r"|thanks?|(?:great|good) question|as follows|i(?:['’]ve| have) (?:reviewed|read|considered))\b"
    r"|(?:sure|certainly|of course|hello|hi)\W*$",
    re.I,
)
_YES_OR_NO = re.compile(r"(?:yes|no)[*_]*\s*(?:[.,;:!–—]|-\s|$)", re.I)
_STANCE = re.compile(
    r"n['’]t\b|\b(?:yes|no|not|never|should|must|approve|reject|agree|disagree|abstain)\b", re.I
)
# A line in bold or italics, or one that starts with such words and a colon.
_EMPHASISED = re.compile(r"([*_]{1,3})[^*_\s][^*_]*(?:\1\.?|(?P<run_in>:\1|\1:).+)")
_OUTRIGHT = re.compile(
    r"(?:do not|don['’]t|approve|reject|agree|disagree|abstain)\b|\W?\d[\d.,]*\W?$"
)
_OPEN_QUESTION = re.compile(r"\b(?:what|which|who|whom|whose|when|where|why|how|or)\b")
_VERB = re.compile(r"(?:\w+ (?:we|i|you|they) )?(\w+)")


def choice_in(vote: str, question: str) -> str | None:
    """The choice on a vote's first line, without its markup or label; None if there is none."""
    first, *below = [line.strip() for line in vote.splitlines() if line.strip()] or [""]
    if first.startswith(("```", "~~~")) or re.match(r"#+\s|#{2,}|<(?:h\d|b|strong)>", first):
        return None
    line = first.strip(_MARKUP)
    labelled = _LABELLED.fullmatch(line)
    choice = labelled[1].strip(_MARKUP) if labelled else line
    key = choice_key(choice)
    if not key.strip("-=[]{}()<>|:") or choice.endswith((":", "：", "?", "？", "...", "…")):
        return None
    if labelled or _YES_OR_NO.match(choice):
        return choice
    asked = choice_key(question.strip().partition("\n")[0])
    if _PREAMBLE.match(choice) or (key == asked.rstrip("?") and len(key.split()) > 2):
        return None
    # One of the question's own options is a choice, even if it is a word such as "review".
    offered = " or " in asked and re.search(rf"\b{re.escape(key)}\b", asked)
    if not offered and (_BARE_LABEL.fullmatch(key) or (below and _TITLE.fullmatch(key))):
        return None
    evident = offered or _OUTRIGHT.match(key) or _has_verb_of(asked, key)
    if _looks_like_a_heading(first, below) and not evident:
        return None
    return None if below and _answer_lies_below(key, below, asked) else choice


def choice_key(choice: str) -> str:
    """What two spellings of one choice have in common."""
    return " ".join(choice.casefold().split()).lstrip(_MARKUP).rstrip(f".!{_MARKUP}")


def _looks_like_a_heading(first: str, below: list[str]) -> bool:
    emphasised = _EMPHASISED.fullmatch(first)
    if not below:
        return bool(emphasised and emphasised["run_in"])
    return bool(emphasised or re.fullmatch(r"-{3,}", below[0]))


def _answer_lies_below(key: str, below: list[str], asked: str) -> bool:
    """Whether a first line with no markup is only a title for the lines below it."""
    if re.fullmatch(r"={3,}", below[0]):
        return True
    for line in (line.lstrip("#> ").strip(_MARKUP) for line in below):
        labelled = _LABELLED.fullmatch(line)
        if _YES_OR_NO.match(line) or (labelled and key not in choice_key(labelled[1])):
            return True
    words = key.split()
    if len(words) == 1 or _STANCE.search(key):
        return False
    if len(below[0].split()) == 1 and choice_key(below[0]).isalpha():
        return True
    return _is_closed(asked) and not _has_verb_of(asked, key)


def _is_closed(asked: str) -> bool:
    return asked.endswith("?") and not _OPEN_QUESTION.search(asked)


def _has_verb_of(asked: str, key: str) -> bool:
    """A question of yes or no may also be answered with its own verb, as in "Sign it"."""
    verb = _VERB.match(asked)
    return bool(_is_closed(asked) and verb and verb[1] == key.split()[0])
