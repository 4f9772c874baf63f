"""Three shapes of teamwork, fixed as plans. The supervisor's model can also make each by itself.

team.run(request, plan=diagnosis(request))
"""

from retinue import Plan


def diagnosis(problem: str) -> Plan:
    """From the supervisor to the technical agent, and back."""
    return Plan.sequence(("technical", f"Find the cause and the fix: {problem}"))


def incident(problem: str) -> Plan:
    """The technical and care agents in parallel, then one reply from both results."""
    return Plan.parallel(
        ("technical", f"Find the cause and the fix: {problem}"),
        ("care", f"Open a ticket for this client: {problem}"),
        synthesis=(
            "care",
            "Write one reply to the client, with the cause, the fix and the ticket.",
        ),
    )


def account_review() -> Plan:
    """A hierarchy: the reviewer leads the auditor and the analyst."""
    return Plan.sequence(("reviewer", "Review the account's last ten trades and its performance."))
