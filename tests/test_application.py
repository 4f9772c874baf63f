"""The brokerage's desk: its tools really compute, and its team shows three shapes of work."""

from datetime import date, timedelta

import pytest

from graph import AGENTS, GUARDS, patterns
from retinue import Plan, Team
from retinue.testing import ScriptedModel, call, delegate
from tools.compliance import breaches, check_compliance
from tools.customers import customer_of
from tools.ledger import Trade, cash, holdings, read_trades
from tools.orders import place_order
from tools.portfolio import positions, profit_and_loss
from tools.service import fees_paid
from tools.systems import service_status


def test_the_last_five_trades_hold_two_breaches():
    summary, restricted, wash, clean = check_compliance(5).splitlines()
    assert summary == "2 of the last 5 trades broke a rule."
    assert restricted.startswith("T29") and "restricted list" in restricted
    assert wash.startswith("T30") and "wash sale" in wash and "$267.00" in wash
    assert clean == "Compliant: T28, T31, T32."


@pytest.mark.parametrize(
    ("sold_at", "days_to_repurchase", "shares", "disallowed"),
    [(90, 30, 10, "$100.00 of"), (90, -30, 4, "$40.00 of"), (90, 31, 10, None), (110, 5, 10, None)],
)
def test_a_wash_sale_is_a_loss_replaced_within_thirty_days(
    sold_at, days_to_repurchase, shares, disallowed
):
    day = date(2026, 4, 1)
    sale = Trade(2, day, "sell", "ALDR", 10, sold_at)
    again = Trade(
        3 if days_to_repurchase > 0 else 1,
        day + timedelta(days_to_repurchase),
        "buy",
        "ALDR",
        shares,
        95,
    )
    trades = sorted(
        [Trade(0, date(2026, 1, 5), "buy", "ALDR", 10, 100), sale, again], key=lambda t: t.id
    )
    found = list(breaches(sale, trades))
    assert disallowed in found[0] if disallowed else found == []


def test_selling_what_was_just_bought_is_no_wash_sale():
    trades = [
        Trade(1, date(2026, 4, 1), "buy", "ALDR", 10, 100),
        Trade(2, date(2026, 4, 2), "sell", "ALDR", 10, 90),
    ]
    assert list(breaches(trades[1], trades)) == []


def test_an_order_changes_the_account_unless_it_breaks_a_rule():
    before = read_trades()
    assert "restricted" in place_order("buy", "EMBR", 1) and "holds 0 DUNE" in place_order(
        "sell", "DUNE", 1
    )
    assert place_order("buy", "Dunefield", 3).startswith("Filled: T33")
    after = read_trades()
    assert holdings(after) - holdings(before) == {"DUNE": 3}
    assert cash(before) - cash(after) == pytest.approx(3 * after[-1].price + 4.95)
    assert "DUNE: 3 shares" in positions() and "$163.35 for 33 trades" in fees_paid()


def test_the_other_tools_report_from_their_data():
    assert "mobile app: degraded" in service_status() and "login: working" in service_status()
    total, *stocks = (
        float(line.split("$")[1].replace(",", "")) * (-1 if "loss" in line else 1)
        for line in profit_and_loss().splitlines()
    )
    assert total == pytest.approx(sum(stocks), abs=0.05)


def desk(script):
    return Team(AGENTS, model=ScriptedModel(script))


def echo(seen):
    return seen.last


def test_an_order_waits_for_approval():
    team = desk({"trader": [call("place_order", side="buy", symbol="CIRQ", shares=2), echo]})
    run = team.run("Buy 2 CIRQ", plan=Plan.sequence(("trader", "Buy 2 CIRQ")))
    assert (run.questions[0].kind, len(read_trades())) == ("approval", 32)
    assert team.resume(run.id, "yes").answer.startswith("Filled")


def test_the_desk_knows_its_customer_and_masks_account_numbers():
    script = {"care": [call("account_details", customer="another"), lambda seen: seen.text]}
    team = Team(AGENTS, model=ScriptedModel(script), deps=customer_of, guards=GUARDS)
    run = team.run("A fee went to 9999 1184 9062", user="premium")
    assert "premium tier, account ****-****-5518" in run.answer
    assert run.request == "A fee went to ****-****-9062"


def test_the_three_patterns():
    problem = "The app fails"
    diagnose = {"technical": [call("service_status"), echo]}
    assert "degraded" in desk(diagnose).run(problem, plan=patterns.diagnosis(problem)).answer

    script = {**diagnose, "care-2": [echo], "care": [call("open_ticket", summary=problem), echo]}
    reply = desk(script).run(problem, plan=patterns.incident(problem)).answer
    assert "degraded" in reply and "ticket C1" in reply

    script = {
        "reviewer": [
            delegate(("rules", "auditor", "Check"), ("figures", "analyst", "Add up")),
            echo,
        ],
        "auditor": [call("check_compliance"), echo],
        "analyst": [call("positions"), echo],
    }
    run = desk(script).run("Review", plan=patterns.account_review())
    assert [task.parent for task in run.tasks] == [None, "root", "reviewer", "reviewer"]
    assert "wash sale" in run.answer and "Cash" in run.answer
