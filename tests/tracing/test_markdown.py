"""What a model's Markdown may become."""

import random
from html.parser import HTMLParser

import pytest

from retinue.tracing.markdown import LONGEST_RENDERED, rendered


class Elements(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_an_image_becomes_a_link_that_nothing_follows_by_itself():
    found = Elements(rendered("![the chart](https://example.com/c.png?secret=1)"))
    assert (found.tags, found.text.strip()) == ({"p", "a"}, "the chart")
    assert ("rel", "noopener noreferrer") in found.attributes


@pytest.mark.parametrize("target", ["javascript:x()", "data:text/html,x", "/users/ana", "//host/x"])
def test_only_a_whole_web_or_mail_address_is_a_link(target):
    assert "href" not in dict(Elements(rendered(f"[here]({target})")).attributes)


def test_html_and_what_looks_like_a_footnote_stay_as_text():
    text = Elements(rendered("*See* <b>this</b>\n\n[1]: lease.pdf")).text
    assert "<b>this</b>" in text and "[1]: lease.pdf" in text


def test_a_text_with_no_markup_or_too_much_is_left_as_it_is():
    assert rendered("It costs $5 <today>.") is rendered("*" * (LONGEST_RENDERED + 1)) is None


def test_no_mix_of_markup_gives_an_element_or_attribute_that_acts():
    pieces = [
        *"*_`[]()<>!\"'|\n #",
        "<img src=x onerror=y>",
        "<script>",
        "http://a/",
        "javascript:",
    ]
    draw = random.Random(0)
    for _ in range(500):
        found = Elements(rendered("*" + "".join(draw.choices(pieces, k=30))))
        assert not found.tags & {"img", "script"}
        assert {name for name, _ in found.attributes} <= {
            "dir",
            "href",
            "rel",
            "target",
            "tabindex",
        }
        assert all(value.startswith("http") for name, value in found.attributes if name == "href")
