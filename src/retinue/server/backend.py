"""What the parts of one server share."""

from collections.abc import Sequence

from retinue.core.errors import ConfigError
from retinue.engine.runs.runner import Runner
from retinue.server.approvers import Approvers
from retinue.server.feed import RunFeed
from retinue.server.followers import Followers
from retinue.server.metrics import Metrics
from retinue.server.names import random_id
from retinue.server.settings import ServerSettings
from retinue.server.spending import Spending
from retinue.storage.service.queue import Queue
from retinue.storage.sql import SqlStore
from retinue.team import Team


class Backend:
    def __init__(
        self,
        team: Team,
        settings: ServerSettings,
        owners: Sequence[str | None],
        approvers: Approvers,
    ) -> None:
        if not isinstance(store := team._runner.store, SqlStore):
            raise ConfigError(
                "A server must keep its runs, and this team has them in memory. "
                'Give it a store, as in Team(..., store="runs.sqlite").'
            )
        self.team, self.store, self.owners, self.approvers = team, store, owners, approvers
        self.settings = settings
        self.name = random_id()
        """What marks the jobs and deliveries that this server has taken."""
        self.hurried = False
        """Set it, from any thread, to cut a drain short."""
        self.queue, self.metrics = Queue(store, settings.allowance), Metrics()
        self.followers = Followers(lambda id: RunFeed(id, store, self.queue))
        self.spending = Spending(store, settings.allowance, lambda: self.runner.live)

    @property
    def runner(self) -> Runner:
        return self.team._runner  # `team.add` replaces it
