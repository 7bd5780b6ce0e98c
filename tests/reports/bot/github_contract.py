"""Validates requests and replies against GitHub's OpenAPI description. Where that is not installed,
requests pass unchecked, and replies hold only the fields that the test server sets."""

import json
import re
from functools import cache

from jsonschema.validators import extend
from openapi_schema_validator import OAS30Validator, oas30_format_checker

from reports.bot.bot_tools import TOOLS, require

DESCRIPTION = TOOLS / "node_modules/@octokit/openapi/generated/api.github.com.json"
_EXAMPLES = {"date-time": "2026-01-01T00:00:00Z", "uri": "https://github.invalid/", "email": "a@b.invalid"}
# A discriminator is only a shortcut through `oneOf`, and needs the references that are inlined here.
_LEFT_OUT = ("example", "examples", "discriminator")


@cache
def _description():
    return json.loads(require(DESCRIPTION).read_bytes())


@cache
def _follow(reference):
    node = _description()
    for part in reference.split("/")[1:]:
        node = node[part]
    return _inlined(node)


def _inlined(node):
    if isinstance(node, dict):
        if "$ref" in node:
            return _follow(node["$ref"])
        # GitHub means null to be allowed in both these forms, which OpenAPI 3.0.3 wants spelled out.
        if node.get("nullable") is True and len(node.get("allOf", ())) == 1:
            return _inlined(node["allOf"][0]) | {"nullable": True}
        if node.get("nullable") is True and "enum" in node:
            node = node | {"enum": [*node["enum"], None]}
        return {key: _inlined(value) for key, value in node.items() if key not in _LEFT_OUT}
    return [_inlined(item) for item in node] if isinstance(node, list) else node


@cache
def _routes():
    """Literal segments win over placeholders, as `issues/comments` does over `issues/{issue_number}`."""
    paths = sorted(_description()["paths"], key=lambda path: [part[:1] == "{" for part in path.split("/")])
    wanted = (path for path in paths if path.startswith(("/repos/", "/search/issues", "/user")))
    return [(re.compile(re.sub(r"\{([\w-]+)\}", "([^/]+)", path)), path) for path in wanted]


@cache
def _operation(template, verb):
    return _inlined(_description()["paths"][template][verb])


@cache
def _find(verb, path):
    for pattern, template in _routes():
        if pattern.fullmatch(path) and verb.lower() in _description()["paths"][template]:
            return template, verb.lower()
    raise AssertionError(f"GitHub has no {verb} {path}")


def check_request(name, verb, path, query, body):
    """`name` is the operation that the test server takes the request for."""
    if not DESCRIPTION.exists():
        return
    _check_request(name, _find(verb, path), json.dumps([query, body]))


@cache
def _check_request(name, key, text):
    query, body = json.loads(text)
    operation = _operation(*key)
    assert re.sub(r"\W", "_", operation["operationId"]) == name, f"{key} is not {name}"
    parameters = {one["name"]: one for one in operation.get("parameters", ()) if one["in"] == "query"}
    for parameter, value in query.items():
        assert parameter in parameters, f"{key} takes no {parameter}"
        schema = parameters[parameter]["schema"]
        _validate(schema, json.loads(value) if schema.get("type") in ("integer", "boolean") else value)
    if body is None:
        assert not operation.get("requestBody", {}).get("required"), f"{key} needs a body"
    else:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        _validate(schema, body)
        assert body.keys() <= schema.get("properties", body).keys(), f"{key} ignores part of {body}"


def reply(verb, path, status, data):
    """`data` as JSON, with every other field that GitHub must send."""
    if not DESCRIPTION.exists():
        return "" if data is None else json.dumps(_public(data))
    key = _find(verb, path)
    responses = _operation(*key)["responses"]
    if status >= 400:
        return _completed_json("#/components/schemas/basic-error", json.dumps(data))
    assert str(status) in responses, f"{key} never answers {status}"
    return "" if data is None else _completed_json((key, status), json.dumps(_public(data)))


def record(name, data):
    if not DESCRIPTION.exists():
        return _public(data)
    return json.loads(_completed_json(f"#/components/schemas/{name}", json.dumps(_public(data))))


def _public(data):
    if isinstance(data, dict):
        return {name: _public(value) for name, value in data.items() if not name.startswith("_")}
    return [_public(item) for item in data] if isinstance(data, list) else data


@cache
def _completed_json(place, text):
    if isinstance(place, str):
        schema = _follow(place)
    else:
        schema = _operation(*place[0])["responses"][str(place[1])]["content"]["application/json"]["schema"]
    data = _completed(schema, json.loads(text))
    _validate(schema, data)
    return json.dumps(data)


_VALID = set()


def _properties_once(validator, properties, instance, schema):
    """Most replies repeat the same users and repositories, which need not be validated again."""
    key = id(properties), json.dumps(instance)
    if key not in _VALID:
        errors = list(OAS30Validator.VALIDATORS["properties"](validator, properties, instance, schema))
        yield from errors
        if not errors:
            # The schemas are cached for good, so no other takes this `id`.
            _VALID.add(key)


_Validator = extend(OAS30Validator, {"properties": _properties_once})


def _validate(schema, value):
    for error in _Validator(schema, format_checker=oas30_format_checker).iter_errors(value):
        raise AssertionError(f"{error.json_path}: {error.message[:300]}")


def _completed(schema, value):
    choices = schema.get("oneOf") or schema.get("anyOf") or ()
    if isinstance(value, list):
        return [_completed(schema["items"], item) for item in value]
    if not isinstance(value, dict):
        return value
    if "allOf" in schema:
        return {k: v for part in schema["allOf"] for k, v in _completed(part, value).items()}
    if choices:
        return _completed(next(one for one in choices if one.get("type") == "object"), value)
    fields = schema.get("properties", {})
    # A listing has fewer fields than a single record.
    given = {name: _completed(fields[name], item) for name, item in value.items() if name in fields}
    return {
        name: _blank(fields.get(name, {})) for name in schema.get("required", ()) if name not in given
    } | given


def _blank(schema):
    if schema.get("nullable") and not schema.keys() & {"oneOf", "anyOf"}:
        return None
    if "enum" in schema:
        return schema["enum"][0]
    blanks = {"integer": 1, "number": 1, "boolean": False, "array": []}
    if schema.get("type") == "string":
        return _EXAMPLES.get(schema.get("format"), "x")
    return blanks[schema["type"]] if schema.get("type") in blanks else _completed(schema, {})
