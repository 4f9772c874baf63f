"""The agents of one run, declared or created, and whom each may reach."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from retinue.core.agent import Agent
from retinue.core.errors import ConfigError, InputError, UnknownAgent, choices
from retinue.core.events import AgentAdded
from retinue.core.names import name_key
from retinue.core.plan import Subtask, command_in
from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord
from retinue.core.text import clip
from retinue.engine.wiring.member import Member, Reach
from retinue.engine.wiring.roster import Roster
from retinue.toolkit.tool import Offer, Toolset


@dataclass
class _Narrowed:
    """A toolset that offers only the tools that a created agent was given."""

    whole: Toolset
    given: Sequence[str]

    @property
    def servers(self) -> Sequence[str]:
        return self.whole.servers

    @property
    def version(self) -> int:
        return self.whole.version

    async def offer(self) -> Offer:
        offer = await self.whole.offer()
        tools = [tool for tool in offer.tools if tool.name in self.given]
        servers = {tool.server for tool in tools}
        instructions = {s: text for s, text in offer.instructions.items() if s in servers}
        return Offer(tools, instructions, offer.problems)


class RunAgents:
    def __init__(self, roster: Roster, record: RunRecord) -> None:
        self._roster, self._record = roster, record
        self._members = ChainMap({}, roster.members)
        self._by_key = ChainMap({}, roster.by_key)
        self._creations: dict[str, dict[str, str]] = {}
        self._enrolled = 0

    def check_complete(self) -> None:
        """Raises if the run has work for an agent that is not here."""
        self._catch_up()
        tasks, root = self._record.tasks.values(), self._record.root
        # A resume tries again what has failed, and may reopen what was built on that.
        is_retried = not root.can_go_on and self._record.status != "done"
        needed = {task.agent for task in tasks if task.can_go_on or is_retried}
        if missing := sorted(needed - self._members.keys() - self._roster.pools.keys()):
            raise ConfigError(
                f"Run {self._record.id} has work for {', '.join(missing)}, which this team lacks. "
                "Resume it with a team that has them."
            )

    def __getitem__(self, name: str) -> Member:
        self._catch_up()
        return self._members[name]

    def get(self, name: str) -> Member | None:
        self._catch_up()
        return self._members.get(name)

    def named(self, written: str) -> str | None:
        self._catch_up()
        return self._by_key.get(name_key(written))

    def _catch_up(self) -> None:
        while self._enrolled < len(self._record.agents):
            added, self._enrolled = self._record.agents[self._enrolled], self._enrolled + 1
            if added.agent in self._members:
                self._add(added)

    def _add(self, added: AgentAdded) -> None:
        """A created agent is its creator, narrowed: it shares the models, limits and approvals."""
        assert added.agent
        creator = self._members[added.agent]
        reach = creator.delegates_to
        if added.delegates_to is not None:
            allowed = self._delegable_by(creator)
            reach = {name: allowed[name] for name in added.delegates_to if name in allowed}
        self._members[added.name] = replace(
            creator,
            name=added.name,
            agent=Agent(
                added.name,
                added.description,
                instructions=added.instructions,
                reads=creator.agent.reads,
                writes=creator.agent.writes,
                repeatable=creator.agent.repeatable,
                remembers=creator.agent.remembers,
                knowledge=creator.agent.knowledge,
            ),
            tools={name: creator.tools[name] for name in added.tools if name in creator.tools},
            actions=[action for action in creator.actions if action in added.tools],
            toolset=creator.toolset and _Narrowed(creator.toolset, added.tools),
            delegates_to=reach,
            provider_tools=(),
            skills=creator.skills if "read_skill" in added.tools else "",
            result_type=None,
        )
        self._by_key[name_key(added.name)] = added.name
        self._creations.setdefault(creator.name, {})[added.name] = added.description

    def check_commands(self, subtask: Subtask, delegator: str | None) -> None:
        """A command from a model or a server's caller gives nobody a shell who has none."""
        names = self._roster.pools.get(subtask.agent, [subtask.agent])
        may = [
            bool((m := self.get(name or "")) and m.runs_commands_freely)
            for name in (delegator, *names)
        ]
        is_refused = any(q.question.tool in ("shell", "exec_python") for q in self._record.refusals)
        if any(map(command_in, subtask.checklist)) and (is_refused or not (may[0] or all(may[1:]))):
            raise InputError(
                f"the checklist of {subtask.id!r} has a command, and {subtask.agent} may not use "
                "shell without approval. Put that item in words"
            )

    def delegable(self, task: TaskRecord) -> Reach:
        return self._delegable_by(self[task.agent])

    def handoff_targets(self, task: TaskRecord) -> Reach:
        own = {task.agent, task.addressee}
        return {name: about for name, about in self._passable(task).items() if name not in own}

    def resolve(self, written: Any, reach: Reach, *also: str) -> str:
        """The agent that a model means. Never a guess: an unknown name is its mistake to mend."""
        text = clip(str(written), 100)
        name = self.named(text)
        if name and name in reach:
            return name
        if special := [other for other in also if name_key(other) == name_key(text)]:
            return special[0]
        problem = f"you cannot pass work to {name}" if name else f"no agent is named {text!r}"
        raise UnknownAgent(f"{problem}. {choices(text, [*self._roster.collapsed(reach), *also])}")

    def _delegable_by(self, member: Member) -> Reach:
        return _joined(self._creations.get(member.name, {}), member.delegates_to)

    def _passable(self, task: TaskRecord) -> Reach:
        """Return whom the task may be handed to. A subtask stays within its delegator's reach."""
        own = self[task.agent].hands_off_to
        if task.parent and task.parent.created.for_each:  # a row stands where its subtask does
            task = task.parent
        if task.parent is None or task.created.call is None:
            return own
        if task.parent.agent not in self._members:  # only another worker knows its reach
            return {}
        inherited = self._passable(task.parent)
        if inherited is self._roster.everyone:
            return own
        delegable = self.delegable(task.parent)
        return {name: own[name] for name in own if name in inherited or name in delegable}


def _joined(first: Any, second: Any) -> Reach:
    return ChainMap(first, second) if first else second
