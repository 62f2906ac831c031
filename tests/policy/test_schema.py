import json
from importlib.resources import files

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from hookbus.policy.checking import problems_of
from hookbus.policy.policy import Policy
from hookbus.policy.schema import policy_schema
from tests.support.docs import blocks

SHIPPED = json.loads(files("hookbus.policy").joinpath("policy.schema.json").read_text(encoding="utf-8"))


def fits_the_schema(text):
    with_dates_as_text = json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))
    return Draft7Validator(SHIPPED).is_valid(with_dates_as_text)


def test_the_shipped_schema_is_valid_and_up_to_date():
    Draft7Validator.check_schema(SHIPPED)
    assert policy_schema() == SHIPPED, "Run: hookbus check --schema > hookbus/policy/policy.schema.json"


def test_every_option_of_every_built_in_has_a_type_and_a_description():
    for rule in SHIPPED["properties"]["hooks"]["items"]["allOf"]:
        for name, option in rule["then"]["properties"]["with"]["properties"].items():
            assert "description" in option, (rule["if"], name)
            assert option.keys() & {"type", "anyOf"}, (rule["if"], name)


def test_the_starter_and_the_documented_policies_fit_it():
    starter = files("hookbus.policy").joinpath("starter.yaml").read_text(encoding="utf-8")
    documented = [*blocks("docs/policies.md", "yaml"), *blocks("docs/teams.md", "yaml")]
    assert all(map(fits_the_schema, [starter, *documented]))


@pytest.mark.parametrize(
    ("hook", "more", "is_valid"),
    [
        ("use: block, with: null, when: true, priority: 1.5, timeout: 2, on_error: continue", "", True),
        ("use: block, match: {data.a.b: [1, a, {regex: b}], labels.c: true}, unless: {name: x}", "", True),
        ("use: rate_limit, with: {limit: 2, per: 1h, by: [session, data.tool]}", "", True),
        ("use: shell, with: {presets: [git], deny: rm}", "", True),
        ("use: 'json:dumps', with: {indent: 2}", "", True),
        ("use: audit", "shadow: true\nrecords: {keep: [data.a]}", True),
        ("use: audit", "tests: [{name: t, steps: [{advance: 1h}, {expect: allowed, repeat: 2}]}]", True),
        ("use: block, mode: later", "", False),
        ("use: block, priorty: 1", "", False),
        ("use: block, with: {reson: x}", "", False),
        ("use: block, match: {tool: x}", "", False),
        ("use: block, match: {labels: x}", "", False),
        ("use: block, match: {data.x: []}", "", False),
        ("use: block, match: {data.x: {regexp: a}}", "", False),
        ("use: block, unless: null", "", False),
        ("use: rate_limit", "", False),
        ("use: rate_limit, with: {limit: many, per: 1h}", "", False),
        ("use: shell, with: {presets: [gti]}", "", False),
        ("priority: 1", "", False),
        ("use: audit", "shadow: yes", False),
        ("use: audit", "records: {keep: [email]}", False),
        ("use: audit", "tests: [{name: t}]", False),
        ("use: audit", "tests: [{name: t, steps: []}]", False),
        ("use: audit", "tests: [{name: t, steps: [{advance: 1h, expect: allowed}]}]", False),
        ("use: audit", "tests: [{name: t, expect: allowed, repeat: 0}]", False),
    ],
)
def test_the_schema_and_the_loader_agree(policy, hook, more, is_valid):
    path = policy(f"{{name: a, event: e, {hook}}}", more=more)
    errors = [problem for problem in problems_of(Policy(path)) if problem.severity == "error"]
    assert (fits_the_schema(path.read_text()), not errors) == (is_valid, is_valid)
