"""The first tier: keywords and patterns."""

import time
from collections import defaultdict
from collections.abc import Sequence

import regex

from retinue.core.agent import Agent
from retinue.core.decision import Decision
from retinue.core.errors import ConfigError
from retinue.core.folding import compose, fold
from retinue.routing.words import has_phrase, listed

PATTERN_SECONDS = 1.0  # for all of a team's patterns on one request
MAX_RULE_LENGTH = 2_000


class Rules:
    """The keywords and patterns of a team."""

    def __init__(self, agents: Sequence[Agent]) -> None:
        self._keywords = [(a.name, _keyword(a, word)) for a in agents for word in a.keywords]
        self._patterns = [(a.name, _pattern(a, source)) for a in agents for source in a.patterns]

    @property
    def may_block(self) -> bool:
        return bool(self._patterns)

    def decide(self, text: str) -> Decision | None:
        """Route when exactly one agent's rules match, abstain when several do, else None."""
        try:
            matches = self._pattern_matches(text) | self._keyword_matches(text)
        except TimeoutError as error:
            return Decision(reason=str(error))
        if not matches:
            return None
        if len(matches) == 1:
            [(agent, rule)] = matches.items()
            return Decision(agent=agent, by="rule", reason=f"It matches {rule}.")
        return Decision(reason=f"It matches the rules of {listed(list(matches))}.")

    def matching(self, text: str) -> list[str]:
        """The agents whose rules match. A pattern that takes too long does not."""
        keywords = self._keyword_matches(text)
        try:
            return list(keywords | self._pattern_matches(text))
        except TimeoutError:
            return list(keywords)

    def warnings(self) -> list[str]:
        holders: dict[str, dict[str, None]] = defaultdict(dict)
        for agent, word in self._keywords:
            holders[f'the keyword "{word}"'][agent] = None
        for agent, pattern in self._patterns:
            holders[f"the pattern {pattern.pattern}"][agent] = None
        shared = [
            f"{listed(list(agents))} share {rule}, so it routes to none of them. Keep it on one."
            for rule, agents in holders.items()
            if len(agents) > 1
        ]
        shadowed = [
            f'The keyword "{phrase}" of {agent} never routes, because it contains the keyword '
            f'"{word}" of {other}. Make "{word}" more specific.'
            for agent, phrase in self._keywords
            for other, word in self._keywords
            if other != agent and word != phrase and has_phrase(phrase, word)
        ]
        return shared + shadowed

    def _keyword_matches(self, text: str) -> dict[str, str]:
        folded = fold(text) if self._keywords else ""
        return {
            a: f'the keyword "{word}"' for a, word in self._keywords if has_phrase(folded, word)
        }

    def _pattern_matches(self, text: str) -> dict[str, str]:
        text = compose(text) if self._patterns else ""
        deadline = time.monotonic() + PATTERN_SECONDS
        matches = {}
        for agent, pattern in self._patterns:
            left = max(deadline - time.monotonic(), 0.0)
            try:
                if pattern.search(text, timeout=left, concurrent=True):
                    matches[agent] = f"the pattern {pattern.pattern}"
            except (TimeoutError, MemoryError):
                raise TimeoutError(
                    f"The pattern {pattern.pattern} of {agent} took too long on it."
                ) from None
        return matches


def _keyword(agent: Agent, word: str) -> str:
    _check_length(agent, "keyword", word)
    if folded := fold(word):
        return folded
    raise ConfigError(f"Agent {agent.name} has a blank keyword. Remove it.")


def _pattern(agent: Agent, source: str) -> regex.Pattern[str]:
    _check_length(agent, "pattern", source)
    if not source:
        raise ConfigError(f"Agent {agent.name} has an empty pattern. Remove it.")
    try:
        return regex.compile(compose(source))
    except (regex.error, ValueError, RecursionError, OverflowError) as error:
        raise ConfigError(
            f"The pattern {source} of agent {agent.name} is not a regular expression: {error}. "
            "For plain words, use keywords."
        ) from None


def _check_length(agent: Agent, kind: str, rule: str) -> None:
    if len(rule) > MAX_RULE_LENGTH:
        raise ConfigError(
            f"Agent {agent.name} has a {kind} of {len(rule):,} characters. "
            f"The limit is {MAX_RULE_LENGTH:,}: split it into several."
        )
