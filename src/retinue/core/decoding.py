"""Turning bytes into text."""


def encoding_of(content: bytes) -> str | None:
    """The name of its encoding, judged by its first 200,000 bytes. None if it seems binary."""
    import chardet

    return chardet.detect(content, encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"]
