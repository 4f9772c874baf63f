"""Turning bytes into text."""


def encoding_of(content: bytes) -> str | None:
    """The name of its encoding, judged by all of it. None if it seems binary."""
    import chardet

    return chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(content) + 1,  # the first accent may be in the last row
    )["encoding"]


def text_of(content: bytes) -> str | None:
    """Its text, without a byte order mark. None if it seems binary."""
    encoding = encoding_of(content)
    return content.decode(encoding, "replace") if encoding else None
