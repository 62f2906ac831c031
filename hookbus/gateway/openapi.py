"""The OpenAPI document, made from the routes' own declarations so that the two cannot differ."""

from __future__ import annotations

from functools import cache
from importlib.metadata import version
from inspect import getdoc
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from starlette.routing import compile_path

from hookbus.access.roles import ROLES_FOR
from hookbus.gateway.responses import JSON
from hookbus.gateway.routing import Route
from hookbus.gateway.shapes import BlockingError, Error

_SCHEMAS = "#/components/schemas/"
_ABOUT = """One hook bus for all of a team's AI agents.

Send a token from `hookbus token create` as `Authorization: Bearer TOKEN`. Its name and labels are the
`source` and `labels` of all that it publishes. Bodies may also be msgpack (`Content-Type` and `Accept:
application/msgpack`), which carries bytes and non-finite numbers."""
_WITH_A_TOKEN = {
    401: "The token is missing, unknown, revoked or expired.",
    403: "The token lacks the right.",
    429: "The token is past its rate. `Retry-After` says how long to wait.",
    503: "The bus cannot be reached, or is full.",
}
_WITH_A_BODY = {408: "The request arrived too slowly.", 413: "The request is past a limit of size."}
_WITH_INPUT = {400: "The request is malformed."}
_WITH_A_QUERY = {431: "The query and the headers are too long."}
_WITHOUT_A_TOKEN = {415: "A caller with no token named no JSON body."}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@cache
def document(routes: tuple[Route, ...]) -> dict[str, Any]:
    listed = [route for route in routes if route.answer]
    shapes = [shape for each in listed for shape in (each.body, each.answer, *each.codes.values())]
    models: dict[Any, None] = dict.fromkeys(
        [Error, BlockingError, *(shape for shape in shapes if isinstance(shape, type))]
    )
    references, schemas = models_json_schema(
        [(model, "validation") for model in models],
        ref_template=_SCHEMAS + "{model}",
        schema_generator=_Untitled,
    )
    by_model: dict[Any, Any] = {model: reference for (model, _), reference in references.items()}
    paths: dict[str, dict[str, Any]] = {}
    for route in listed:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, by_model)
    return {
        "openapi": "3.1.0",
        "info": {"title": "hookbus", "version": version("hookbus"), "description": _ABOUT},
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: dict[type[BaseModel], Any]) -> dict[str, Any]:
    summary, _, more = (getdoc(route.function) or "").partition("\n\n")
    roles = ROLES_FOR.get(route.need, ())
    operation: dict[str, Any] = {
        "operationId": route.function.__name__,
        "tags": [route.tag],
        "summary": summary,
        "description": f"{more}\n\n{'Roles: ' + ', '.join(roles) if roles else 'It needs no token'}.".strip(),
        "security": [{"token": []}] if roles else [],
        "parameters": _parameters(route),
        "responses": _responses(route, schemas),
    }
    if route.body:
        is_required = any(field.is_required() for field in route.body.model_fields.values())
        operation["requestBody"] = {
            "required": is_required,
            "content": {JSON: {"schema": schemas[route.body]}},
        }
    return operation


def _parameters(route: Route) -> list[dict[str, Any]]:
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        for name in compile_path(route.path)[2]
    ]
    if route.query:
        query = route.query.model_json_schema(schema_generator=_Untitled)
        for name, schema in query["properties"].items():
            place = {"name": name, "in": "query", "required": name in query.get("required", ())}
            about = schema.pop("description", "")
            parameters.append(place | {"description": about, "schema": schema.get("anyOf", [schema])[0]})
    return parameters  # a query cannot say null, so an optional value has only its first type


def _responses(route: Route, schemas: dict[type[BaseModel], Any]) -> dict[str, Any]:
    codes: dict[int, str | type[BaseModel]] = {}
    for applies, usual in (
        (route.need != "nobody", _WITH_A_TOKEN),
        (route.need == "publisher", _WITHOUT_A_TOKEN),
        (route.body, _WITH_A_BODY),
        (route.query, _WITH_A_QUERY),
        (route.body or route.query, _WITH_INPUT),
    ):
        codes.update(usual if applies else {})
    responses: dict[str, Any] = {}
    if isinstance(route.answer, str):
        responses["200"] = {"description": "Done.", "content": {route.answer: {}}}
    elif route.answer:
        codes[200] = route.answer
    for code, meaning in sorted((codes | route.codes).items()):
        if isinstance(meaning, str):
            model: type[BaseModel] = BlockingError if route.blocks else Error
        else:
            model, meaning = meaning, meaning.__doc__ or "Done."
        responses[str(code)] = {"description": meaning, "content": {JSON: {"schema": schemas[model]}}}
    return responses
