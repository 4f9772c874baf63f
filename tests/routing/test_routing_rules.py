"""Keywords and patterns, and the shortlist that needs no encoder."""

import subprocess
import sys

import pytest

from retinue import Agent, ConfigError, Team
from retinue.core.routing import Routing
from retinue.routing import rules
from retinue.routing.router import Router


def router(*agents):
    return Router(agents, Routing(), None)


def matches(text, **rule):
    return router(Agent("a", "Anything", **rule)).decide(text).agent == "a"


@pytest.mark.parametrize(
    ("keyword", "text"),
    [
        ("refund", "REFUND, please!"),
        ("refund", "the refund's late"),
        ("refund", "re\u00adfund"),
        ("refund", "ｒｅｆｕｎｄ"),
        ("credit card", "my Credit\n  card"),
        ("can't", "I can’t"),
        ("c++", "Is C++ hard?"),
        (".net", "we use .NET."),
        ("café", "the CAFE\u0301 bill"),
        ("straße", "STRASSE 5"),
        ("iade", "İADE istiyorum"),
        ("ödeme yapıldı", "ÖDEME YAPILDI"),
        ("счёт", "Где СЧЁТ?"),
        ("λογαριασμός", "Ο ΛΟΓΑΡΙΑΣΜΌΣ"),
        ("退款", "我想申请退款谢谢"),
        ("vpn", "我的VPN坏了"),
        ("返金", "返金してください"),
        ("환불", "환불을 원해요"),
        ("คืนเงิน", "ขอคืนเงินครับ"),
        ("बिल", "मेरा बिल कहाँ है"),
        ("فاتورة", "أريد فاتورة جديدة"),
    ],
)
def test_a_keyword_matches_in_any_case_or_script(keyword, text):
    assert matches(text, keywords=[keyword])


@pytest.mark.parametrize(
    ("keyword", "text"),
    [
        ("bill", "a billion"),
        ("fund", "refund"),
        ("c", "c++ and c#"),
        ("c++", "abc++"),
        ("cafe", "cafe\u0301"),
        ("счёт", "расчёт"),
        ("बिल", "बिल्ली"),
        ("a.b", "axb"),
    ],
)
def test_a_keyword_matches_only_whole_words(keyword, text):
    assert not matches(text, keywords=[keyword])


def test_a_pattern_is_searched_for_as_written():
    assert matches("Where is ORD-123?", patterns=[r"ORD-\d+"])
    assert not matches("Where is ord-123?", patterns=[r"ORD-\d+"])
    assert matches("cafe\u0301", patterns=["café"])


def test_only_one_agents_rules_may_match():
    team = Team(
        [
            Agent("billing", "Money", keywords=["invoice", "refund"]),
            Agent("tech", "Bugs", patterns=[r"E\d{3}"]),
        ]
    )
    one, both = team.route("Refund this invoice"), team.route("Invoice error E404")
    assert (one.agent, one.by) == ("billing", "rule")
    assert (both.agent, both.reason) == (None, "It matches the rules of tech and billing.")


def test_a_pattern_that_would_hang_abstains(monkeypatch):
    monkeypatch.setattr(rules, "PATTERN_SECONDS", 0.05)
    slow = router(Agent("a", "A", patterns=["(a|aa)+$"]), Agent("b", "B", keywords=["help"]))
    decision = slow.decide("help " + "a" * 100_000 + "!")
    assert (decision.agent, decision.reason) == (
        None,
        "The pattern (a|aa)+$ of a took too long on it.",
    )


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"patterns": ["(open"]}, r"\(open of agent a is not a regular expression"),
        ({"patterns": ["a" * 2001]}, "limit is 2,000"),
        ({"keywords": ["\u200b"]}, "blank keyword"),
    ],
)
def test_a_bad_rule_fails_when_the_team_is_built(rule, message):
    with pytest.raises(ConfigError, match=message):
        Team([Agent("a", "Anything", **rule)])


def test_rules_that_can_never_route_are_warned_of():
    shared, shadowed = router(
        Agent("billing", "Money", keywords=["Account", "card"]),
        Agent("tech", "Bugs", keywords=["account", "sim card"]),
    ).warnings()
    assert 'billing and tech share the keyword "account"' in shared
    assert 'The keyword "sim card" of tech never routes' in shadowed


def test_a_shortlist_is_drawn_from_shared_words():
    big = router(
        *(Agent(f"desk{n}", f"Questions about product {n}") for n in range(500)),
        Agent("billing", "Invoices and refunds"),
        Agent("ParcelTracking", "物流配送"),
    )
    assert big.shortlist("Was I refunded?", big.names, 2) == ["billing", "desk0"]
    assert big.shortlist("product 417 broke", big.names, 1) == ["desk417"]
    assert big.shortlist("my parcel", big.names, 1) == ["ParcelTracking"]
    assert big.shortlist("我的配送在哪", big.names, 1) == ["ParcelTracking"]
    assert big.shortlist("Was I refunded?", ["desk3", "newcomer"], 5) == ["desk3", "newcomer"]


def test_building_a_router_loads_no_encoder():
    code = """if True:
        import sys
        from retinue.core.agent import Agent
        from retinue.core.routing import Routing
        from retinue.routing.router import Router
        Router([Agent("a", "A", keywords=["hi"], examples=["x"])], Routing(), None).decide("hi")
        print([name for name in ("numpy", "scipy", "onnxruntime") if name in sys.modules])
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
