"""A request that works, with one value at a time replaced by one that programs are known to trip over."""

from tests.api.routes import OPENAPI

_NESTED = "nested"
for _ in range(300):
    _NESTED = [_NESTED]

TEXTS = ["a\0b", "a\ud800b", "", "../..", "²", "{x}%s%_\\", "9" * 5000]
NUMBERS = [-1, 0, 2**31, 2**63, 10**400, 1e308, 5e-324, float("nan"), float("inf")]
TIMES = [
    "0001-01-01T00:00:00+23:59",
    "9999-12-31T23:59:59-23:59",
    "0001-01-01T00:00:00",
    "9999-12-31",
    "1e30",
]
ANY = [*TEXTS[:2], 10**400, float("nan"), _NESTED, {"a\0": 1}, {"a\ud800": 1}, None]
_DEEPEST = 5


def _forms(schema):
    """The schemas that a value may meet, with references followed."""
    if "$ref" in schema:
        return _forms(OPENAPI["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return [form for choice in choices for form in _forms(choice)]
    return [schema]


def _plain(schema):
    """A value that most likely passes."""
    form = _forms(schema)[0]
    if "enum" in form or "const" in form:
        return form.get("enum", [form.get("const")])[0]
    match form.get("type"):
        case "object":
            return {name: _plain(form["properties"][name]) for name in form.get("required", ())}
        case "array":
            return [_plain(form["items"])]
        case "integer" | "number":
            return 1
        case "boolean":
            return True
    return next(("a" * size for size in (32, 40, 64) if f"{{{size}}}" in form.get("pattern", "")), "a")


def variants(schema, good=None, depth=0):
    """Values like `good`, each with one bad part."""
    for form in _forms(schema) if depth <= _DEEPEST else ():
        match form.get("type"):
            case "object":
                yield from _of_object(form, good if isinstance(good, dict) else _plain(form), depth)
            case "array":
                first = good[0] if isinstance(good, list) and good else None
                yield from ([each] for each in variants(form["items"], first, depth + 1))
            case "integer" | "number":
                yield from NUMBERS
            case "string" if "enum" not in form and "const" not in form:
                yield from TIMES if form.get("format") == "date-time" else TEXTS
            case "null":
                yield None
            case None:
                yield from ANY


def _of_object(form, good, depth):
    for name, schema in form.get("properties", {}).items():
        yield from (good | {name: each} for each in variants(schema, good.get(name), depth + 1))
    if "properties" not in form:
        values = form.get("additionalProperties") or next(
            iter(form.get("patternProperties", {}).values()), {}
        )
        values = values if isinstance(values, dict) else {}
        key = next(iter(good), "a")
        yield from ({name: good.get(key, _plain(values))} for name in TEXTS)
        yield from ({key: each} for each in variants(values, good.get(key), depth + 1))


def changes(operation, call):
    """Each is a function that spoils a call like this one, whatever records that names."""
    for parameter in operation.get("parameters", ()):
        name, kind = parameter["name"], parameter["in"]
        for value in [*variants(parameter["schema"]), *(NUMBERS if name == "cursor" else ())]:
            if value is None or (kind, value) == ("path", ""):
                continue
            if kind == "header":
                value = str(value).encode(errors="surrogatepass").replace(b"\0", b"\xff")
            field = {"path": "parts", "query": "query", "header": "headers"}[kind]
            yield lambda call, f=field, n=name, v=value: call.but(**{f: getattr(call, f) | {n: v}})
    content = operation.get("requestBody", {}).get("content", {})
    if "application/json" in content:
        schema = content["application/json"]["schema"]
        for body in variants(schema, call.body):
            if isinstance(body, dict):
                changed = {
                    name: value for name, value in body.items() if call.body.get(name, ...) is not value
                }
                yield lambda call, changed=changed: call.but(body=call.body | changed)
    if content:
        for raw in (b"", b"\xff\xfe", b"null", b"[" * 100_000, b'{"a":' * 100_000, b"9" * 5000):
            yield lambda call, raw=raw: call.but(body=raw)
            yield lambda call, raw=raw: call.but(body=raw, content_type="text/plain")
