"""What a server's caller may order: limits within the team's, and maps."""

from collections.abc import Mapping
from typing import Any

from retinue.core.errors import InputError
from retinue.core.limits import limits_for_rows
from retinue.core.order import Order
from retinue.core.threads import in_thread
from retinue.engine.inputs import checked_limits
from retinue.engine.runs.runner import Runner
from retinue.server.bodies import MapSubmission
from retinue.server.uploading import Uploading


def allowed_limits(runner: Runner, given: Mapping[str, Any], rows: int = 0) -> dict[str, Any]:
    limits, own = checked_limits(runner.roster, given), runner.roster.settings.limits
    for name, value in limits.items():
        most = limits_for_rows(own, rows).get(name, getattr(own, name))
        if most is not None and (value is None or value > most):
            raise InputError(
                f"The team's limit on {name} is {most:,}, and a request can only lower it."
            )
    return limits


async def map_order(
    runner: Runner, uploads: Uploading, owner: str | None, id: str, wanted: MapSubmission
) -> Order:
    """An uploaded table is not kept with the run, so it expires as an unused upload does."""
    from retinue.mapping.ordering import as_a_map
    from retinue.mapping.table import MapTable

    if (wanted.rows is None) == (wanted.table is None):
        raise InputError("Give either rows, or the id of an upload as table.")
    if (wanted.concurrency or 0) > (most := runner.roster.settings.orchestration.max_agents):
        raise InputError(f"The team's max_agents is {most:,}, and a request can only lower it.")
    if wanted.table is None:
        table = await in_thread(MapTable.of, wanted.rows)
    else:
        (file,) = await uploads.files(owner, [wanted.table])
        table = await in_thread(MapTable.of, await runner.store.blobs.fetch(file.digest), file.path)
    given = wanted.model_dump(include={"user", "context", "result_type"})
    limits = allowed_limits(runner, wanted.limits, len(table.rows))
    order = await runner.order(wanted.task, id=id, owner=owner, limits=limits, **given)
    return await as_a_map(runner, order, table, wanted.agent, wanted.task, wanted.concurrency)
