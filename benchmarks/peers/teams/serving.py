"""A contender's side of the benchmark: a request per line of input, a reply per line of output."""

import asyncio
import json
import os
import sys
import time
import traceback
from functools import cache

from teams.roles import KEYWORD, refunded


def with_rule(specialist, team):
    """The keyword rule that Retinue has built in, as a user of any framework would write it."""
    return lambda request: (specialist if KEYWORD in request else team)(request)


def serve(**builders):
    """Each builder makes a team, and returns an async function from a request to its answer."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a framework prints goes to its log
    asyncio.run(_answer({name: cache(build) for name, build in builders.items()}, replies))


async def _answer(builders, replies):
    while line := await asyncio.to_thread(sys.stdin.readline):
        asked, reply = json.loads(line), {}
        refunded.clear()
        try:
            if asked:  # an empty message only reads the clock
                reply["answer"] = await builders[asked["team"]]()(asked["request"])
        except Exception as error:
            traceback.print_exc()
            reply["error"] = f"{type(error).__name__}: {error}"
        print(json.dumps({**reply, "refunded": refunded, "cpu": time.process_time()}), file=replies)
