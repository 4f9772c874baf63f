"""Which tokens may answer whose approvals."""

from collections.abc import Mapping, Sequence

from retinue.core.errors import ConfigError, choices

SETTING = (
    "Set RETINUE_APPROVERS=APPROVER:OWNER, with commas between several, or pass "
    'Server(approvers={"APPROVER": ["OWNER"]}). The same name on both sides lets an application '
    "relay its own users' answers."
)


class Approvers:
    def __init__(
        self, given: Mapping[str, Sequence[str] | str] | str, tokens: Sequence[str | None]
    ) -> None:
        """`tokens` are the names of the server's tokens, or just None if it has none."""
        if isinstance(given, str):
            entries = [entry.partition(":") for entry in given.split(",") if entry.strip()]
            pairs = [(name.strip(), owner.strip()) for name, _, owner in entries]
        elif isinstance(given, Mapping):
            listed = {name: [of] if isinstance(of, str) else of for name, of in given.items()}
            pairs = [(name, owner) for name, owners in listed.items() for owner in owners]
        else:
            raise ConfigError(f"approvers= maps names to lists of names. {SETTING}")
        names = [name for name in tokens if name]
        for place, pair in enumerate(pairs, 1):
            if unknown := [name for name in pair if name not in names]:
                # It is not quoted, since it may be a token in place of that token's name.
                raise ConfigError(
                    f"Approver {place} needs two names of tokens, as in manager:shop. "
                    + choices(str(unknown[0]), names)
                )
        self._pairs = set(pairs)

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def may_approve(self, caller: str | None, owner: str | None) -> bool:
        """On a server without tokens, the one local caller may."""
        return (caller, owner) in self._pairs or (caller is None and owner is None)

    def others_of(self, caller: str | None) -> list[str]:
        """The other owners whose approvals the caller may answer."""
        return sorted(owner for name, owner in self._pairs if name == caller != owner)
