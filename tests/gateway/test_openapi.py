import subprocess
import sys

import jsonschema
import pytest

from hookbus.gateway.app import ROUTES
from tests.gateway.calls import REFUND, publish
from tests.gateway.conftest import HOOKS
from tests.support.gateways import start_gateway


def test_the_document_lists_every_route_of_the_api_and_needs_no_token(gateway):
    paths = gateway.client().get("/openapi.json").json()["paths"]

    listed = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    served = {(route.method, route.path) for route in ROUTES if route.path.startswith("/api/")}
    assert served - listed == {("POST", "/api/hook/exchange")}
    assert "Roles: admin" in paths["/api/hook/register"]["post"]["description"]


def test_no_schema_is_named_after_a_module(gateway):
    """pydantic does that when two models share a name, and generated clients take it for their classes."""
    schemas = gateway.client().get("/openapi.json").json()["components"]["schemas"]

    assert [name for name in schemas if not name.isalpha()] == []


def test_real_answers_have_just_the_fields_that_the_document_gives(agent, admin, tmp_path):
    components = admin.get("/openapi.json").json()["components"]
    pending = publish(agent, "before_tool_call", REFUND).json()
    publish(agent, "broken", {"path": str(tmp_path / "missing")})
    answers = {
        "Verdict": pending,
        "Accepted": publish(agent, wait=False).json(),
        "OneReview": admin.get(f"/api/reviews/{pending['review_id']}").json(),
        "DeadLetter": admin.get("/api/dead-letters").json()["dead_letters"][0],
        "RunningHandler": admin.get("/api/hook/handlers").json()["handlers"][0],
        "Act": admin.get("/api/acts").json()["acts"][0],
    }

    for name, answer in answers.items():
        jsonschema.validate(answer, {"$ref": f"#/components/schemas/{name}", "components": components})
        assert answer.keys() == components["schemas"][name]["properties"].keys()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_schemathesis_finds_nothing_wrong(bus, start_worker, tmp_path):
    start_worker(HOOKS)
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS)
    with start_gateway(bus, tmp_path) as gateway:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{gateway.url}/openapi.json"]
        options = ["--max-examples", "15", "--seed", "1", "--no-color"]
        token = ["--header", f"Authorization: Bearer {gateway.token(role='admin')}"]
        run = subprocess.run([*command, *options, *token], cwd=tmp_path, capture_output=True, text=True)

        print(run.stdout, run.stderr)
        assert run.returncode == 0
        assert [line for line in gateway.log() if line["level"] == "error"] == []


SCHEMATHESIS = """
[checks]
negative_data_rejection.expected-statuses = ["4xx"]

[parameters]
"query.wait" = 0 # or a request for an unknown id would wait for minutes

[[operations]]
include-path = "/api/hook/publish"
checks.not_a_server_error.expected-statuses = ["2xx", "4xx", "503", "504"] # the shortest timeout may pass

[[operations]]
include-path-regex = "^/api/(hook/register|results|acts|reviews:|dead-letters:)"
checks.positive_data_acceptance.enabled = false # no schema can say which regex, filters or ids make sense
"""
