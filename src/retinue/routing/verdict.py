"""What the examples say of a request, before a margin is applied."""

from dataclasses import dataclass

from retinue.core.decision import Decision


@dataclass(frozen=True)
class Verdict:
    agent: str
    lead: float
    """How far the agent's score is above any other, "none of them" included, plus its support."""
    scores: dict[str, float]
    doubt: str | None = None
    """Why the request must not be routed, however large the lead."""

    def at(self, margin: float) -> Decision:
        if self.doubt:
            return Decision(scores=self.scores, reason=self.doubt)
        if self.lead >= margin:
            reason = f"It resembles the examples of {self.agent}, which leads by {self.lead:.2f}."
            return Decision(agent=self.agent, by="examples", scores=self.scores, reason=reason)
        best, second, *_ = *self.scores.values(), 0
        if best < margin or best - second >= margin or self.lead < 0:
            reason = "It is not close enough to any agent's examples."
            return Decision(scores=self.scores, reason=reason)
        reason = (
            f"{self.agent} leads {list(self.scores)[1]} by only {self.lead:.2f}, "
            f"and the margin is {margin:g}."
        )
        return Decision(scores=self.scores, reason=reason)
