"""The examples that a team's agents are given, in place or in files."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from retinue.core.agent import Agent
from retinue.core.errors import ConfigError, InputError, choices
from retinue.routing.labelled import Labels, Row, read_rows
from retinue.routing.words import listed

MAX_EXAMPLES = 20_000


class Declared:
    def __init__(self, agents: Sequence[Agent]) -> None:
        self.examples: list[tuple[str, str | None]] = []
        """Each example's text and agent. A row that is marked out of scope has no agent."""
        self.warnings: list[str] = []
        self._labels = Labels(agent.name for agent in agents)
        self._files: dict[Path, dict[str | None, list[str]]] = {}
        for agent in agents:
            for item in agent.examples:
                texts = self._from_file(agent.name, item) if isinstance(item, Path) else [item]
                self.examples += [(text, agent.name) for text in texts]
                if len(self.examples) > MAX_EXAMPLES:
                    raise ConfigError(
                        f"The team has more than {MAX_EXAMPLES:,} examples, which is the limit. "
                        "Keep a sample; a hundred for each agent is plenty."
                    )

    def _from_file(self, agent: str, path: Path) -> list[str]:
        if path not in self._files:
            try:
                self._files[path] = self._sort(path, read_rows(path, self._labels))
            except InputError as error:
                raise ConfigError(f"The examples of agent {agent}: {error}") from None
        by_label = self._files[path]
        if texts := by_label.get(agent) or by_label.get(None):
            return texts
        raise ConfigError(
            f"No row of {path} is labelled {agent}, so that agent gets no examples from it. "
            f"{choices(agent, filter(None, by_label))}"
        )

    def _sort(self, path: Path, rows: Sequence[Row]) -> dict[str | None, list[str]]:
        """The file's texts by label. Rows marked out of scope go straight to the examples."""
        by_label: dict[str | None, list[str]] = defaultdict(list)
        unknown: dict[str, str] = {}
        for row in rows:
            if row.label is None:
                by_label[None].append(row.text)
            elif not self._labels.knows(row.label):
                by_label[row.label].append(row.text)
                unknown.setdefault(row.label, f'"{row.label}" (line {row.line})')
            elif agent := self._labels.agent(row.label):
                by_label[agent].append(row.text)
            else:
                self.examples.append((row.text, None))
        if unknown:
            self.warnings.append(
                f"{path} has rows that no agent takes, labelled {listed(list(unknown.values()))}."
            )
        return by_label
