"""Whom a review's `reviewers` name. Each rule has the shape of `match`, over a token's name and labels."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from hookbus.chain.event import Event
from hookbus.chain.matchers import BaseMatcher
from hookbus.handlers.conditions.matching import compile_matcher


def hooks_naming(reviewers: Mapping[str, Any], name: str | None, labels: dict[str, str]) -> list[str]:
    """The hooks whose rule a token with this name and these labels meets."""
    token = Event("review", source=name, labels=labels)
    return [hook for hook, rule in reviewers.items() if _matcher(json.dumps(rule)).match(token)]


def describe_reviewers(reviewers: Mapping[str, Any]) -> str:
    return "; ".join(f"for {hook}, {_matcher(json.dumps(rule))!r}" for hook, rule in reviewers.items())


@lru_cache(256)
def _matcher(rule: str) -> BaseMatcher:
    return compile_matcher(match=json.loads(rule))
