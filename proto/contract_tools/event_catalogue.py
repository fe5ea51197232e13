"""docs/event-catalogue.md, written from the AsyncAPI document alone."""

import json
from collections.abc import Iterable, Sequence

from contract_tools.asyncapi import FOR_TEAMS, KIND
from contract_tools.references import Document, name_of, resolved

_OPENING = """\
# Event catalogue

`make contracts` writes this page from [`proto/asyncapi.json`](../proto/asyncapi.json), which also has the limits.
Pass over fields and values that you do not know: [a release may add them](../proto/README.md#breaking-changes).

Events and commands are CloudEvents 1.0 in JSON, on the JetStream stream `CROSSDOCK`. The `type` of `NAME` is
`crossdock.NAME.v1`. In a subject:"""
_FIELDS = "A field marked `?` may be left out. A type that ends in `-Input` is as a request states it."


def page(document: Document) -> str:
    return _Catalogue(document).page()


class _Catalogue:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._schemas: Document = document["components"]["schemas"]
        self._linked: set[str] = set()

    def page(self) -> str:
        envelope = self._fields(self._schemas["Message"])
        parts = [
            _OPENING,
            self._subject_parameters(),
            "## Envelope",
            envelope,
            "## Events for teams",
            "These also reach their team's feed and webhooks.",
            self._messages("event", for_teams=True),
            "## Events for operators",
            "These stay on JetStream.",
            self._messages("event", for_teams=False),
            "## Commands",
            "Crossdock's services send these to each other. Other programs send a request.",
            self._messages("command", for_teams=False),
            "## Requests",
            "Any program may [send these](requests.md). They have no envelope, and no stream stores them.",
            self._requests(),
            "## Data",
            _FIELDS,
        ]
        return "\n\n".join([*parts, *self._records()]) + "\n"

    def _operations(self, kind: str) -> list[tuple[str, Document]]:
        return [(name, each) for name, each in self._document["operations"].items() if each[KIND] == kind]

    def _follow(self, reference: Document) -> Document:
        return resolved(self._document, reference)

    def _subject_parameters(self) -> str:
        parameters = {
            name: parameter["description"]
            for _, operation in self._operations("event")
            for name, parameter in self._follow(operation["channel"])["parameters"].items()
        }
        return "\n".join(f"- `{{{name}}}`: {meaning}" for name, meaning in parameters.items())

    def _messages(self, kind: str, *, for_teams: bool) -> str:
        rows = []
        for name, operation in self._operations(kind):
            if operation[FOR_TEAMS] == for_teams:
                _, own = self._follow(operation["messages"][0])["payload"]["allOf"]
                subject = self._follow(operation["channel"])["address"]
                rows.append(
                    (f"`{name}`", operation["summary"], self._type(own["properties"]["data"]), f"`{subject}`")
                )
        return _table(("Name", "Meaning", "Data", "Subject"), rows)

    def _requests(self) -> str:
        rows = []
        for _, operation in self._operations("request"):
            message = self._follow(operation["messages"][0])
            replies = [self._type(self._follow(each)["payload"]) for each in operation["reply"]["messages"]]
            subject = self._follow(operation["channel"])["address"]
            parts = self._type(message["headers"]), self._type(message["payload"]), " or ".join(replies)
            rows.append((f"`{subject}`", operation["summary"], *parts))
        return _table(("Subject", "Meaning", "Headers", "Body", "Reply"), rows)

    def _records(self) -> list[str]:
        written: dict[str, str] = {}
        while unwritten := self._linked - written.keys():
            for name in unwritten:
                schema = self._schemas[name]
                body = self._fields(schema) if "properties" in schema else f"One of {self._type(schema)}."
                written[name] = "\n\n".join(filter(None, [f"### {name}", schema.get("description"), body]))
        return [written[name] for name in sorted(written)]

    def _fields(self, schema: Document) -> str:
        required = schema.get("required", ())
        rows = [
            (f"`{name}`" + "?" * (name not in required), self._type(field), field.get("description", ""))
            for name, field in schema["properties"].items()
        ]
        return _table(("Field", "Type", "Meaning"), rows)

    def _type(self, schema: Document) -> str:
        match schema:
            case {"$ref": _} if self._follow(schema).keys() & {"properties", "enum"}:
                return self._link(name_of(schema))
            case {"$ref": _}:
                return self._type(self._follow(schema))
            case {"anyOf": options} | {"oneOf": options}:
                return " or ".join(dict.fromkeys(map(self._type, options)))
            case {"enum": values}:
                return ", ".join(f"`{json.dumps(value)}`" for value in values)
            case {"const": value}:
                return f"`{json.dumps(value)}`"
            case {"type": "array", "items": item}:
                return f"list of {self._part(item)}"
            case {"patternProperties": patterns}:
                return f"map of {self._part({'anyOf': list(patterns.values())})}"
            case {"additionalProperties": dict(value)}:
                return f"map of {self._part(value)}"
            case {"format": name} | {"type": name}:
                return str(name)
        return "any"

    def _part(self, schema: Document) -> str:
        written = self._type(schema)
        return f"({written})" if " or " in written else written

    def _link(self, name: str) -> str:
        """A request's type that would read the same as an event's is listed once."""
        plain = name.removesuffix("-Input")
        if plain in self._schemas and _wording(self._schemas[plain]) == _wording(self._schemas[name]):
            name = plain
        self._linked.add(name)
        return f"[{name}](#{name.lower()})"


def _wording(schema: Document) -> str:
    return json.dumps({word: value for word, value in schema.items() if word != "additionalProperties"})


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(heads), "|---" * len(heads) + "|", *map(line, rows)])
