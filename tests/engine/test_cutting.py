"""The rule that cuts long text, over seeded random texts, sizes and lists."""

import json
import random
import re

import pytest

from retinue.engine.prompts.cutting import LEAST, Item, cut, listed, page, pointer

CUT = re.compile(
    r'(.*)\n\[([\d,]+) characters left out: read_result\(id="x", offset=(\d+)\)\]\n(.*)', re.S
)
PAGE = re.compile(r'(.*)\n\[([\d,]+) more characters: read_result\(id="x", offset=(\d+)\)\]', re.S)
TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[-+.\w]+')


def value(rng, depth):
    kind = rng.randrange(4 if depth else 2)
    if kind == 0:
        return rng.choice([rng.randrange(10**12), -rng.random() * 1e9, True, None])
    if kind == 1:
        return "".join(
            rng.choices(['"', "\\", ", ", "},", "\n", "é", "7", "word"], k=rng.randrange(12))
        )
    items = [value(rng, depth - 1) for _ in range(rng.randrange(6))]
    return items if kind == 2 else {f'k"{n},': item for n, item in enumerate(items)}


def sample(rng):
    """A text, and the places in it where no break may fall."""
    if rng.random() < 0.3:
        words = (f"{rng.randrange(10**9)}{rng.choice(' ' * 20 + chr(10))}" for _ in range(900))
        text, unbroken = "".join(words), r"\d+"
    else:
        layout = rng.choice([{}, {"indent": 2}, {"separators": (",", ":")}])
        text = json.dumps([value(rng, 3) for _ in range(rng.randrange(1, 90))], **layout)
        unbroken = rf"(?:{TOKEN.pattern})(?:: ?[\[{{]*(?:{TOKEN.pattern})?)?"
    return text, {n for m in re.finditer(unbroken, text) for n in range(m.start() + 1, m.end())}


@pytest.mark.parametrize("seed", range(4))
def test_a_cut_fits_keeps_both_ends_breaks_no_field_and_can_be_read_to_the_end(seed):
    rng = random.Random(seed)
    for _ in range(100):
        (text, inside), size = sample(rng), rng.choice([LEAST, 500, rng.randrange(LEAST, 6000)])
        shown = cut(text, size, pointer("x"))
        if len(text) <= size:
            assert shown == text
            continue
        head, missing, offset, tail = CUT.fullmatch(shown).groups()
        assert len(shown) <= size and text.startswith(head) and text.endswith(tail)
        assert min(len(head), len(tail)) >= size // 4 - 200
        assert int(missing.replace(",", "")) == len(text) - len(head) - len(tail)
        assert not {len(head), len(text) - len(tail)} & inside
        read = head
        while more := PAGE.fullmatch(shown := page(text, int(offset), size, pointer("x"))):
            read, offset = read + more[1], more[3]
            assert more[1] and len(shown) <= size and len(read) not in inside
        assert read + shown == text


def test_only_a_huge_string_is_cut_inside_its_field():
    text = json.dumps({"id": 7, "body": "a long story " * 5000, "total": 123456789012.39})
    shown = cut(text, 1000)
    assert shown.startswith('{"id": 7, "body": "a long story') and len(shown) > 900
    assert shown.endswith('story ", "total": 123456789012.39}') and "characters left out]" in shown


@pytest.mark.parametrize("seed", range(4))
def test_a_list_fits_and_accounts_for_every_item(seed):
    rng = random.Random(seed)
    for _ in range(50):
        sizes = [rng.choice([3, 300, 5000]) for _ in range(rng.choice([1, 5, 40, 300]))]
        items = [Item(f"{n}: ", "w" * size, pointer(str(n))) for n, size in enumerate(sizes)]
        room = rng.choice([2000, 20_000, 1_000_000])
        lines = listed(items, room, 4000, "thing", pointer("all"))
        gaps = [int(m[1]) for line in lines if (m := re.match(r"\[(\d+) more things? not", line))]
        assert len("\n\n".join(lines)) <= room and max(map(len, lines)) <= 4005
        assert len(lines) - len(gaps) + sum(gaps) == len(items)
        assert lines[0].startswith("0: ") and lines[-1].startswith(f"{len(items) - 1}: ")
