"""Parameter values as text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossdock._parameters.values import from_text, kind_of, to_text

SCALARS = [st.booleans(), st.integers(), st.floats(), st.text()]
VALUES = st.one_of(
    *SCALARS, *map(st.lists, SCALARS), st.dictionaries(st.text(), st.one_of(*SCALARS)), st.none()
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(VALUES)
def test_a_value_comes_back_from_its_text_with_its_type(value):
    assert repr(from_text(to_text(value), kind_of(value))) == repr(value)


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("007", "str", "007"),
        ("007", "int", 7),
        ("1e3", "int", 1000),
        (" TRUE ", "bool", True),
        ("None", "str", "None"),
        ("None", "int", None),
        ("[a, b]", "list[str]", ["a", "b"]),
        ("1.10 007", "list[str]", ["1.10", "007"]),
        ("[1.10, 2.0]", "list[str]", ["1.10", "2.0"]),
        ("('a', 'b c')", "list[str]", ["a", "b c"]),
        ("1, a", "list", [1, "a"]),
        ("{'a': None}", "dict", {"a": None}),
    ],
)
def test_text_is_read_as_people_type_it(text, kind, value):
    assert repr(from_text(text, kind)) == repr(value)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("", "int"),
        ("inf", "int"),
        ("2", "bool"),
        ("[1, 2", "list[int]"),
        ("[1]", "dict"),
        ("[" * 10**5, "list"),
    ],
    ids=range(6),
)
def test_text_of_another_type_is_refused(text, kind):
    with pytest.raises(ValueError, match="is not"):
        from_text(text, kind)
