"""The roles of tokens, and which of them each kind of request takes."""

from __future__ import annotations

from typing import Literal, get_args

Role = Literal["agent", "viewer", "reviewer", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)

# What a route asks for. Under --allow-anonymous, a local program with no token is a "publisher" too.
Need = Literal["nobody", "publisher", "any token", "viewer", "auditor", "reviewer", "admin"]

ROLES_FOR: dict[Need, tuple[Role, ...]] = {
    "publisher": ("agent", "admin"),
    "any token": ROLES,
    "viewer": ("viewer", "reviewer", "admin"),
    "auditor": ("viewer", "admin"),
    "reviewer": ("reviewer", "admin"),
    "admin": ("admin",),
}
