"""The child process that converts documents. It ends once its standard input is closed.

The converter is native code at work on anybody's files. A process can be limited and killed, and
its crash costs one document. This is run by path and imports nothing of Retinue.
"""

import asyncio
import os
import pickle
import re
import sys
from contextlib import suppress
from typing import Any

_ESCAPED = re.compile(r"\\([!-/:-@\[-`{-~])")


def main() -> None:
    """Answer each request with the document's parts, or with the text of an error."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the library prints must not be taken for a reply
    _limit_memory(int(sys.argv[1]))
    with suppress(EOFError):
        while True:
            request = pickle.load(sys.stdin.buffer)
            try:
                reply: Any = asyncio.run(_convert(*request))
            except Exception as error:  # a damaged file may trip the library in any way
                reply = str(error) or type(error).__name__
            pickle.dump(reply, replies)
            replies.flush()


async def _convert(content: bytes, suffix: str, limits: dict[str, int]) -> list[Any]:
    """Each part is its text, its number, its title, and whether it seems to be scanned."""
    import xberg

    config = xberg.ExtractionConfig(
        mime_detection_policy="trust_extension" if suffix == ".html" else "prefer_content",
        use_cache=False,  # it would keep users' texts where `forget` does not reach
        disable_ocr=True,  # it would download a model
        enable_quality_processing=False,
        max_archive_depth=0,
        output_format="markdown",
        pages=xberg.PageConfig(extract_pages=True),
        content_filter=xberg.ContentFilterConfig(
            include_headers=True,
            include_footers=True,
            include_footnotes=True,
            strip_repeating_text=False,
        ),
        html_options=xberg.ConversionOptions(
            extract_metadata=False,
            skip_images=True,
            compact_tables=True,
            preprocessing=xberg.PreprocessingOptions(enabled=False),  # it drops forms and menus
        ),
        security_limits=xberg.SecurityLimits(**limits),
    )
    given = xberg.ExtractInput(kind="bytes", bytes=content, filename=f"document{suffix}")
    document = (await xberg.extract(given, config)).results[0]
    if suffix == ".html":
        return [(document.content, None, None, False)]
    pdf = document.metadata.format and document.metadata.format.pdf
    scanned = (pdf and pdf.scanned_pages) or ()
    return [
        (_text_of(page), page.page_number, page.sheet_name, page.page_number in scanned)
        for page in document.pages or ()
    ] or [(_unescaped(document.content), None, None, False)]


def _text_of(page: Any) -> str:
    notes = f"\nNotes: {page.speaker_notes}" if page.speaker_notes else ""
    return _unescaped(page.content) + notes


def _unescaped(markdown: str) -> str:
    """A search for R&D must find it, and a model should quote it as it was written."""
    return _ESCAPED.sub(r"\1", markdown)


def _limit_memory(most_bytes: int) -> None:
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))


if __name__ == "__main__":
    main()
