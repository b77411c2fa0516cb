"""Checks DAP messages against the protocol's JSON schema, and refuses keys that it does not declare."""

import functools
import json
from importlib.metadata import distribution
from typing import Any

from jsonschema import Draft4Validator
from jsonschema.exceptions import best_match

Json = dict[str, Any]

SCHEMA_FILE = "debugpy/_vendored/pydevd/_pydevd_bundle/_debug_adapter/debugProtocol.json"
# The protocol leaves these to the adapter.
OPEN_ARGUMENTS = {"launch", "attach", "restart"}


@functools.cache
def _definitions() -> Json:
    definitions: Json = json.loads(distribution("debugpy").locate_file(SCHEMA_FILE).read_text())["definitions"]
    return definitions


def _merge(base: Json, derived: Json) -> Json:
    return {
        "type": "object",
        "properties": base.get("properties", {}) | derived.get("properties", {}),
        "required": sorted({*base.get("required", []), *derived.get("required", [])}),
    }


def _flatten(node: Json) -> Json:
    """Folds `allOf` into one object, since `additionalProperties` cannot see through it."""
    if "$ref" in node:
        return _flatten(_definitions()[node["$ref"].rsplit("/", 1)[1]])
    return functools.reduce(_merge, map(_flatten, node["allOf"])) if "allOf" in node else node


def _close(node: Json) -> Json:
    if "$ref" in node:
        return node
    node = dict(_flatten(node))
    if "properties" in node:
        node["properties"] = {name: _close(child) for name, child in node["properties"].items()}
        node.setdefault("additionalProperties", False)
    if "items" in node:
        node["items"] = _close(node["items"])
    return node


@functools.cache
def _closed_definitions() -> Json:
    return {name: _close(definition) for name, definition in _definitions().items()}


@functools.cache
def _validator(name: str) -> Draft4Validator:
    assert name in _definitions(), f"the protocol has no {name}"
    return Draft4Validator({"$ref": f"#/definitions/{name}", "definitions": _closed_definitions()})


def _definition_for(message: Json) -> str:
    envelope = str(message["type"]).capitalize()
    name: str = message["event" if envelope == "Event" else "command"]
    if envelope == "Response" and not message["success"]:
        return "ErrorResponse"
    if name.startswith("lanescope/") or (envelope == "Request" and name in OPEN_ARGUMENTS):
        return envelope
    return name[0].upper() + name[1:] + envelope


def check(message: Json) -> None:
    name = _definition_for(message)
    error = best_match(_validator(name).iter_errors(message))
    assert error is None, f"{name} breaks the schema at {error.json_path}: {error.message}"
