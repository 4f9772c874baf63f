"""deepagents with its JavaScript add-on, in which a plan can say what waits for what."""

from langchain_quickjs import CodeInterpreterMiddleware

from teams import with_deepagents
from teams.roles import WIDTH
from teams.serving import serve


def audit(responses=False):
    """The default caps would cut a wide plan short, or run it 32 subtasks at a time."""
    return with_deepagents.audit(
        CodeInterpreterMiddleware(
            mode="call",
            timeout=120,
            max_ptc_calls=None,
            max_result_chars=100 * WIDTH,
            max_subagent_concurrency=WIDTH,
        ),
        responses=responses,
    )


if __name__ == "__main__":
    serve(audit=audit, responses_audit=lambda: audit(responses=True))
