"""Every stored format carries a version, so that an older hookbus never misreads a newer one's."""

from __future__ import annotations

from hookbus.errors import ConfigError


def refuse_newer(what: str, found: int | str | bytes, known: int) -> None:
    if int(found) > known:
        raise ConfigError(f"{what} has format {int(found)}. Upgrade hookbus to use it.")
