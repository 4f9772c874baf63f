"""A model's Markdown as HTML that can neither run a script nor load anything."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from html import escape
from typing import Any

LONGEST_RENDERED = 100_000

_MARKUP = re.compile(r"[*_`#\[|~]|^[ \t]*(?:[-+=>]|\d+[.)])", re.MULTILINE)
_BLOCKS = {"p", "ul", "ol", "blockquote", "table", "h1", "h2", "h3", "h4", "h5", "h6"}
_OTHER_TAGS = {*"a br code em hr li pre s strong tbody td th thead tr".split()}


def rendered(text: str) -> str | None:
    """None if the text is best shown as it is, since it has no markup or is very long."""
    if len(text) > LONGEST_RENDERED or not _MARKUP.search(text):
        return None
    return _renderer()(text)


@cache
def _renderer() -> Callable[[str], str]:
    import nh3
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    parser.enable(["table", "strikethrough"])
    # It would take a line such as "[1]: the lease" for a link's target, and drop it.
    parser.disable("reference")
    parser.add_render_rule("image", _image_as_a_link)
    cleaner = nh3.Cleaner(
        tags=_BLOCKS | _OTHER_TAGS,
        attributes={"a": {"href"}, "ol": {"start"}},
        attribute_filter=_kept_attribute,
        url_schemes={"http", "https", "mailto"},
        set_tag_attribute_values={
            "a": {"target": "_blank"},
            **{tag: {"dir": "auto"} for tag in _BLOCKS},
            **{tag: {"tabindex": "0", "dir": "auto"} for tag in ("pre", "table")},  # they scroll
        },
    )
    return lambda text: cleaner.clean(parser.render(text))


def _image_as_a_link(_: object, tokens: Sequence[Any], place: int, *__: object) -> str:
    """Loading an image would tell its host whatever a model has put into its address."""
    address = str(tokens[place].attrs["src"])
    return f'<a href="{escape(address)}">{escape(tokens[place].content or address)}</a>'


def _kept_attribute(_: str, name: str, value: str) -> str | None:
    """A relative link would lead to a route of the server that shows it."""
    return None if name == "href" and not re.match(r"https?://|mailto:", value, re.I) else value
