"""Turning bytes into text. Whatever reads a user's text file does it here."""


def encoding_of(content: bytes, *, is_whole: bool = True) -> str | None:
    """Return the content's encoding as chardet names it, or None if the content is binary."""
    import chardet

    # All of it counts, since the first accent may be in the last line. Given more than
    # `max_bytes`, chardet allows for a last character that was cut in two.
    most = len(content) + 1 if is_whole else len(content) - 1
    era = chardet.EncodingEra.MODERN_WEB
    encoding = chardet.detect(content, encoding_era=era, max_bytes=most)["encoding"]
    if encoding is None and b"\0" in content:  # chardet calls a log in colour binary too
        return None
    return "utf-8" if encoding in (None, "ascii") else encoding


def text_of(content: bytes) -> str:
    """Decode a file, without its byte order mark. A byte that means nothing becomes U+FFFD."""
    return content.decode(encoding_of(content) or "utf-8", "replace")
