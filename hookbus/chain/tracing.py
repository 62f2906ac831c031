import re

from hookbus.chain.run import is_tracing as is_tracing

_TRACEPARENT = r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}"


def checked_traceparent(text: str | None) -> str | None:
    return text if text and re.fullmatch(_TRACEPARENT, text) else None
