"""Finding where to break a text: JSON between its fields or items, and prose between words."""

import re

_NEAR = 200
_JSON_LINE = re.compile(r'[ \t]*[\[{"]')
_IN_A_NUMBER = frozenset("0123456789.+-eE")


def break_near(text: str, at: int, span: int, *, forward: bool) -> int:
    """The best break at or before `at`, or at or after it, for a part of `span` characters."""
    # A JSON string holds no line break, so each line can be read by itself.
    start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at) + 1 or len(text)
    if at in (start, end):
        return at
    near = min(_NEAR, span // 2)
    if _JSON_LINE.match(text, start):
        reach = max(span, _NEAR)
        first, last = max(start, at - reach - 2), min(end, at + reach + 2)
        while first > start and text[first - 1] == "\\":
            first -= 1
        outline = _outline(text[first:last], _in_string(text, start, first, end))
        # Whole records if they are small, else whole fields. Only a huge field is broken.
        for separator, longest in (("},", span // 4), (",", reach)):
            before, after = _around(outline, at - first, separator)
            edge = first + (after if forward else before)
            if after - before <= longest or (separator == "," and abs(edge - at) <= near):
                return edge
    return _between_words(text, at, near, forward)


def _around(outline: str, at: int, separator: str) -> tuple[int, int]:
    """The places that follow a separator on either side of `at`, or else the outline's ends."""
    size = len(separator)
    before, after = outline.rfind(separator, 0, at), outline.find(separator, max(0, at - size))
    return 0 if before < 0 else before + size, len(outline) if after < 0 else after + size


def _outline(json: str, in_string: bool) -> str:
    """The JSON with its strings blanked out, and its length unchanged."""
    pieces = _without_escapes(json).split('"')
    strings = slice(0 if in_string else 1, None, 2)
    pieces[strings] = ["_" * len(piece) for piece in pieces[strings]]
    return '"'.join(pieces)


def _in_string(text: str, start: int, at: int, end: int) -> bool:
    """Return whether a place is in a JSON string, by counting the quotes on its shorter side."""
    side = text[start:at] if at - start <= end - at else text[at:end]
    return _without_escapes(side).count('"') % 2 == 1


def _without_escapes(json: str) -> str:
    return json.replace("\\\\", "__").replace('\\"', "__")


def _between_words(text: str, at: int, near: int, forward: bool) -> int:
    for separator in "\n ,":
        if forward:
            found = text.find(separator, at - 1, at + near)
        else:
            found = text.rfind(separator, max(0, at - near), at)
        if found >= 0:
            return found + 1
    places = range(at, at + near) if forward else range(at, at - near, -1)
    return next((n for n in places if not _IN_A_NUMBER.issuperset(text[n - 1 : n + 1])), at)
