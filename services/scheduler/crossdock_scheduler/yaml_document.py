"""YAML as plain data that remembers its lines, with bounds on its size and no surprising scalars."""

import json
import re
from typing import Any

import yaml

from crossdock_chassis.problems import Invalid

Place = tuple[str | int, ...]

MAX_DEPTH = 40
MAX_VALUES = 500_000
MAX_TEXT = 16 * 2**20

_TAG = "tag:yaml.org,2002:"
_PLAIN_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9_]{0,30})?(\.[0-9_]*([eE][-+]\d+)?)?")


class _ShallowLoader(yaml.SafeLoader):
    """Stops at once: PyYAML's time grows with the square of the brackets that are open."""

    def fetch_flow_collection_start(self, TokenClass: Any) -> None:
        if self.flow_level > MAX_DEPTH:
            raise Invalid(f"line {self.line + 1}: the file nests more than {MAX_DEPTH} levels deep")
        super().fetch_flow_collection_start(TokenClass)


class YamlDocument:
    def __init__(self, text: str) -> None:
        self._lines: dict[Place, int] = {}
        self._values = self._characters = 0
        _check_spaces(text)
        try:
            self._loader = _ShallowLoader(_without_json_tabs(text.lstrip("\ufeff")))
            root = self._loader.get_single_node()
            self.data = None if root is None else self._read(root, ())
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            hint = "Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else None
            problem = " ".join(filter(None, (error.context, error.problem)))
            raise Invalid(
                f"line {mark.line + 1 if mark else 1}: this is not valid YAML: {problem}", hint
            ) from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise Invalid(f"line {line}: YAML cannot hold the character U+{error.character:04X}") from None
        except (yaml.YAMLError, ValueError, KeyError) as error:
            raise Invalid(f"this is not valid YAML: {error}") from None
        except RecursionError:
            raise Invalid(f"the file nests more than {MAX_DEPTH} levels deep") from None

    def line_of(self, place: Place) -> int:
        """Of the value at `place` or, if that is missing, of the nearest that holds it."""
        while place and place not in self._lines:
            place = place[:-1]
        return self._lines.get(place, 1)

    def _read(self, node: yaml.Node, place: Place) -> Any:
        line = self._lines.setdefault(place, node.start_mark.line + 1)
        self._values += 1
        if len(place) > MAX_DEPTH:
            raise Invalid(f"line {line}: the file nests more than {MAX_DEPTH} levels deep")
        if self._values > MAX_VALUES:
            raise Invalid(
                f"line {line}: with its aliases written out, the file has over {MAX_VALUES:,} values"
            )
        if isinstance(node, yaml.SequenceNode):
            return [self._read(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._read_mapping(node, place)
        self._count_text(node, line)
        # YAML 1.1 would read 1:30:00 as 5400, 0644 as 420 and 2027-01-01 as a date.
        number = node.tag in (f"{_TAG}int", f"{_TAG}float") and _PLAIN_NUMBER.fullmatch(node.value)
        if number or node.tag in (f"{_TAG}bool", f"{_TAG}null"):
            return self._loader.construct_object(node)
        return node.value

    def _count_text(self, node: yaml.Node, line: int) -> None:
        self._characters += len(node.value)
        if self._characters > MAX_TEXT:
            raise Invalid(
                f"line {line}: with its aliases written out, the file has over {MAX_TEXT:,} characters"
            )

    def _read_mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise Invalid(f"line {line}: a key must be plain text")
            self._count_text(key, line)
            if key.tag == f"{_TAG}merge":
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise Invalid(f"line {line}: only a mapping can be merged with <<")
                    merged = self._read(source, place) | merged
            elif key.value in own:
                raise Invalid(
                    f'line {line}: "{key.value}" is already set on line {self.line_of((*place, key.value))}'
                )
            else:
                self._lines[*place, key.value] = line
                own[key.value] = self._read(value, (*place, key.value))
        return merged | own


def _check_spaces(text: str) -> None:
    """A no-break space comes with text copied from a web page, and YAML takes it as part of a name."""
    if found := re.search(r"^[ -]*\xa0|(?:^[ -]*|[{,] ?)\w+:\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, found.start()) + 1
        raise Invalid(f"line {line} has a no-break space (U+00A0)", "Replace each with a plain space.")


def _without_json_tabs(text: str) -> str:
    """JSON may be indented with tabs, which PyYAML refuses. In valid JSON a raw tab is never content."""
    try:
        json.loads(text)
    except ValueError:
        return text
    return text.replace("\t", " ")
