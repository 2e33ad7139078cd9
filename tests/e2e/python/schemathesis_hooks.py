"""Keeps generated requests inside the test's own project."""

import os

import schemathesis

FIXED = {"cwd": os.getcwd(), "path": "w.yaml", "lockfile": "binex.lock", "frozen": "binex.lock"}
DROPPED = {"url", "gateway", "env", "semantic", "model", "agents", "baseline", "all"}


def confined(value):
    if not isinstance(value, dict):
        return value
    return {key: FIXED.get(key) or confined(item) for key, item in value.items() if key not in DROPPED}


@schemathesis.hook
def before_call(context, case, kwargs):
    case.query = confined(case.query or {})
    if case.method in ("POST", "PUT"):
        given = confined(case.body) if isinstance(case.body, dict) else {}
        (fields,) = (body.definition["schema"].get("properties", {}) for body in case.operation.body)
        here = {"cwd": FIXED["cwd"]}
        places = {"cwd": FIXED["cwd"], "caller": here, "suite": {"caller": here, "path": "suite.yaml"}}
        case.body = given | {name: value for name, value in places.items() if name in fields}
        case.media_type = "application/json"
