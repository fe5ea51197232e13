import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossdock._columns import Column, Condition, Sort, read_column, read_condition, read_sort
from crossdock.errors import Invalid

TEXT = st.text("ab /.:-<>=!~\"\\'\n\té%$")
COLUMNS = st.builds(Column, st.sampled_from(["param", "metric", "min", "max"]), TEXT.filter(bool))


@given(COLUMNS, st.booleans(), st.sampled_from(["=", "!=", "<", "<=", ">", ">=", "~"]), TEXT)
def test_any_name_and_value_can_be_written(column, descending, operator, value):
    assert read_sort(str(Sort(column, descending))) == (column, descending)
    assert read_condition(str(Condition(column))) == Condition(column)
    assert read_condition(str(Condition(column, operator, value, True))) == (column, operator, value, True)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("param:Args/lr<1e-3", (("param", "Args/lr"), "<", "1e-3", False)),
        (" min: val loss/top.5  >=  -1 ", (("min", "val loss/top.5"), ">=", "-1", False)),
        ("name==lr=3, it's <b>", (("", "name"), "=", "lr=3, it's <b>", False)),
        ('metric:"top>5"!="7"', (("metric", "top>5"), "!=", "7", True)),
        ("eval:loss", (("", "eval:loss"), "", "", False)),
    ],
)
def test_a_condition_is_read_as_people_write_it(written, meant):
    assert read_condition(written) == meant


@pytest.mark.parametrize(
    ("read", "written", "cause"),
    [
        (read_condition, "<3", "names no column"),
        (read_condition, "lr<", "has no value"),
        (read_condition, "lr=>3", "has no value"),
        (read_condition, "lr!3", "has none of"),
        (read_condition, 'lr="a"b', "not one piece of quoted text"),
        (read_column, "metric:top>5", "is not one column"),
        (read_sort, "-", "names no column"),
    ],
)
def test_a_mistake_is_named(read, written, cause):
    with pytest.raises(Invalid, match=cause):
        read(written)
