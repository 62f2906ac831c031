"""Passes a producer's parcels on to the bus, and their verdicts back, without opening the verdicts."""

from __future__ import annotations

import asyncio

from hookbus.bus.keys import WAITING
from hookbus.bus.parcel import WIRE_VERSION, Parcel, read_header
from hookbus.bus.values import OverLimitError, unpack_data
from hookbus.gateway.bodies import DEEPEST
from hookbus.operations.tokens import Token
from hookbus.producer.switchboard import Switchboard


class Relay(Switchboard):
    async def repack(self, packed_header: bytes, packed_data: bytes, token: Token) -> Parcel:
        """Nothing of the caller's packing is trusted, and the source and labels become the token's."""
        header = read_header({b"v": WIRE_VERSION, b"event": packed_header})
        header["source"] = token.name
        header.pop("labels", None)
        if token.labels:
            header["labels"] = token.labels
        data = unpack_data(packed_data, DEEPEST)
        try:
            return Parcel(header, data, self._bus.known_limits)
        except OverLimitError:
            await asyncio.to_thread(self._bus.load)  # the limits may have been raised
            return Parcel(header, data, self._bus.known_limits)

    async def packed_verdict(self, parcel: Parcel, deadline: float) -> bytes:
        if not self._bus.known_shards:
            await self._load(deadline)
        return await self._channel_for(parcel).deliver(parcel, WAITING, deadline)
