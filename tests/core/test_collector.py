"""The garbage collector's settings are the application's again once a wide plan has ended."""

import gc

from desk import desk

from retinue.testing import delegate


def test_collections_are_rarer_only_while_a_wide_plan_is_at_work():
    usual, seen = gc.get_threshold(), set()
    plan = delegate(*((f"t{n}", "tech", f"Job {n}") for n in range(300)))
    script = {
        "supervisor": [plan, "Done."],
        "tech": lambda _: seen.add(gc.get_threshold()) or "Ok.",
    }
    team, _ = desk(script, limits={"subtasks": 300, "model_calls": 400})
    assert team.run("Do all of it").answer == "Done."
    assert (seen, gc.get_threshold()) == ({(50_000, *usual[1:])}, usual)
