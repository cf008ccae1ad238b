import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from x2gen.errors import UsageError
from x2gen.harness.spec import (
    TensorSpec,
    numbered,
    parse_spec,
    parse_tensor,
    split_name,
)
from x2gen.ir import dtypes
from x2gen.ir.types import BOOL, FLOAT, INT, NONE, STR, TENSOR, Type, list_of, type_of

quick = settings(max_examples=100, deadline=None, derandomize=True, database=None)
shapes = st.lists(st.none() | st.integers(0, 70), max_size=5).map(tuple)
ranges = st.tuples(st.integers(-1000, 1000), st.integers(-1000, 1000)).map(sorted)


@quick
@given(
    shapes.filter(len),
    st.sampled_from(["x", "X", ",", ", ", " x ", "×"]),
    st.sampled_from(["{}", "[{}]", "({})", " {} ", "torch.Size([{}])"]),
    st.sampled_from(["?", "-1", "None"]),
)
def test_every_spelling_of_a_shape_means_the_same(shape, separator, around, free):
    text = around.format(separator.join(free if n is None else str(n) for n in shape))
    assert parse_tensor(text) == TensorSpec(shape)


@quick
@given(
    st.text("abxyz_é9", min_size=1).filter(str.isidentifier),
    shapes,
    st.sampled_from(list(dtypes.BY_CODE.values())),
    st.none() | ranges.map(tuple),
)
def test_a_printed_spec_reads_back(name, shape, dtype, bounds):
    spec = TensorSpec(shape, dtype, bounds)
    found, text = split_name(f"{name}={spec}")
    assert (found, parse_spec(text, TENSOR)) == (name, spec)


@quick
@given(
    st.text() | st.text("0123456789x,:.?-=[]() intfloa"),
    st.sampled_from([TENSOR, INT, STR, list_of(FLOAT), Type("dict", (STR, INT))]),
)
def test_any_text_is_read_or_is_a_usage_error(text, type_):
    try:
        value = parse_spec(split_name(text)[1], type_)
    except UsageError as error:
        assert "\n" not in str(error)
    else:
        assert isinstance(value, TensorSpec) == (type_ == TENSOR)


@quick
@given(
    st.integers()
    | st.booleans()
    | st.text()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.lists(st.integers(), min_size=1)
    | st.tuples(st.integers(), st.text())
)
def test_a_literal_reads_back(value):
    assert parse_spec(repr(value), type_of(value)) == value


@pytest.mark.parametrize(
    "text, type_, expected",
    [
        ("16000", INT, 16000),
        ("16000", TENSOR, TensorSpec((16000,))),
        ("16000", STR, "16000"),
        ("2,3", list_of(INT), (2, 3)),
        ("2,3", list_of(TENSOR), TensorSpec((2, 3))),
        ("(4,)", TENSOR, TensorSpec((4,))),
        ("None", Type("union", (TENSOR, NONE)), None),
        ("None", TENSOR, TensorSpec((None,))),
        ("true", BOOL, True),
        ("2:fp32:-.5..1e2", TENSOR, TensorSpec((2,), "float32", (-0.5, 100))),
    ],
)
def test_the_declared_type_decides(text, type_, expected):
    assert parse_spec(text, type_) == expected


@pytest.mark.parametrize(
    "text", ["", "2xx3", "-2", "1.5", "2:float33", "2:int:5..1", "2:int:0..1.5", "[2"]
)
def test_a_wrong_spec_shows_the_form(text):
    with pytest.raises(UsageError, match=r"\[NAME=\]SHAPE"):
        parse_tensor(text)


@pytest.mark.parametrize("text", ["B,3,P+T", "Bx3xP+T", "[B, 3, P + T]"])
def test_sizes_have_names_and_sums(text):
    spec = parse_tensor(text)
    assert spec == TensorSpec((None, 3, None), names=("B", "", "P+T"))
    assert parse_tensor(str(spec)) == spec
    assert numbered(spec, {"P": 5}) == TensorSpec((2, 3, 13))
    assert parse_tensor("batch,max_length").names == ("batch", "max_length")
