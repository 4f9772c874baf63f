"""A model's connections end with the event loop that opened them."""

import asyncio
import gc

import pytest
from desk import wired
from vendors import VENDORS


@pytest.mark.parametrize("vendor", VENDORS)
def test_the_client_of_a_loop_that_has_ended_troubles_no_later_loop(
    provider, endpoint, caplog, vendor
):
    provider.script = lambda _: "Ok."
    team = wired(model=endpoint(vendor))

    async def ask_and_collect():
        run = await team.arun("invoice")
        gc.collect()
        await asyncio.sleep(0.05)
        return run.answer

    assert [asyncio.run(ask_and_collect()) for _ in range(2)] == ["Ok."] * 2
    gc.collect()
    assert "Event loop is closed" not in caplog.text
