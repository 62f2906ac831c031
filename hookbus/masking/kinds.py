"""The kinds of thing that are masked. These names appear in tags and in a policy's `kinds`."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

SECRETS = ("api_key", "private_key", "jwt", "password", "secret")
PERSONAL = ("card", "iban", "email", "phone", "ssn", "cn_id")
CUSTOM = "custom"  # what a user's own pattern found

GROUPS = {"secrets": SECRETS, "personal": PERSONAL, "all": SECRETS + PERSONAL}


def expand(names: Iterable[str] | None) -> frozenset[str]:
    """The kinds that these names of kinds and of groups stand for. `None` is all of them."""
    kinds: set[str] = set()
    for name in ["all"] if names is None else names:
        if name not in (known := [*GROUPS["all"], *GROUPS]):
            nearest = get_close_matches(str(name).lower(), known, n=1)
            advice = f" Did you mean {nearest[0]!r}?" if nearest else ""
            raise ValueError(f"There is no kind {name!r}.{advice} The kinds are {', '.join(known)}.")
        kinds.update(GROUPS.get(name, [name]))
    return frozenset(kinds)
