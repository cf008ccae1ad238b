"""Reading and writing by index tensors and masks."""

import math
from typing import List, Optional

import paddle
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support.conversions import from_text, scripted, to_paddle, traced
from support.gradients import same_backward
from support.moved_elements import (
    DTYPES,
    layouts,
    numbered,
    same_gradients,
    same_in_the_predictor,
    same_when_static,
    together,
)

SHAPE = (3, 2, 4, 2)
WIDE_DTYPES = [torch.bool, torch.int32, torch.int64, torch.float32, torch.float64]
TENSOR_KINDS = ("vector", "column", "scalar", "mask", "wide mask")


def index_tensor(kind, axis, count):
    """Any of these broadcast together: each picks `count` places, or just one."""
    if "mask" in kind:
        shape = SHAPE[axis : axis + 1 + (kind != "mask")]
        return numbered(*shape) < count
    shape = {"vector": [count], "column": [2, 1], "scalar": []}[kind]
    return torch.randint(-SHAPE[axis], SHAPE[axis], shape)


@st.composite
def subscripts(draw):
    """The text of a subscript, and the kind and axis of each of its tensors."""
    plain = st.sampled_from([":", ":", "1:", "::2", ":0", "-1", "0", "None"])
    axis = draw(st.sampled_from([0, 0, 0, 1, 2]))
    parts, tensors = ["..."] if axis else [], []
    while axis < len(SHAPE) and (
        "..." in parts or not parts or draw(st.integers(0, 4))
    ):
        kind = draw(plain | st.sampled_from(TENSOR_KINDS))
        parts.append(f"i{len(tensors)}" if kind in TENSOR_KINDS else kind)
        if kind in TENSOR_KINDS:
            tensors.append((kind, axis))
        axis += {"None": 0, "wide mask": 2}.get(kind, 1)
    return ", ".join(parts), tensors


PROGRAM = """
def f(x, filled, copied, {names}):
    {casts}
    picked = x[{key}]
    filled[{key}] = 1
    copied[{key}] = picked.clone()
    return picked
"""


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
)
@given(subscripts(), st.sampled_from(WIDE_DTYPES), st.sampled_from(["script", "trace"]))
def test_random_subscripts_read_and_write(subscript, dtype, mode):
    key, tensors = subscript
    calls = []
    for count in (2, 1, 0):
        indices = [index_tensor(kind, axis, count) for kind, axis in tensors]
        for three in zip(*(layouts(*SHAPE, dtype=dtype) for _ in range(3))):
            calls.append((*three, *indices))
    names = [f"i{n}" for n in range(len(tensors))]
    # A dtype and a rank that the converter can see give plainer code.
    known = {"vector": "long().flatten()", "mask": "to(torch.bool).flatten()"}
    casts = [
        f"{name} = {name}.{known[kind]}"
        for name, (kind, axis) in zip(names, tensors)
        if kind in known and (axis + len(key)) % 2
    ]
    text = PROGRAM.format(
        names=", ".join(names), casts="\n    ".join(casts or ["pass"]), key=key
    )
    if mode == "script" and "..." not in key:  # TorchScript rejects most of those
        scripted(from_text(text), *calls)
    else:
        exec(text, scope := {"torch": torch, "__name__": "program"})
        traced(scope["f"], *calls)


def test_a_first_axis_index_is_a_plain_subscript():
    def f(x, order):
        x = x.float()
        column = x.reshape(-1, 3)[:, 0]
        return x[column > 3], x[column > 99], x[order.long().reshape(-1, 1)]

    orders = torch.tensor([2, -1, 0]), torch.zeros(0, dtype=torch.int32)
    calls = [(x, order) for x in layouts(4, 3) for order in orders]
    converted = scripted(f, *calls)
    assert (
        "x.clone()[column > 3]" in converted.code and "ops.index" not in converted.code
    )


def test_indices_listed_at_run_time():
    def f(x, indices: List[Optional[torch.Tensor]], values):
        return torch.ops.aten.index(x, indices), x.index_put(indices, values, True)

    rows, mask = torch.tensor([1, 1, -2]), torch.tensor([1, 0, 1], dtype=torch.uint8)
    model = scripted(f)
    for indices in ([rows], [None, mask], [rows.int(), None, rows], [mask[:2] > 0]):
        model.check(*[(x, indices, torch.tensor(2.0)) for x in layouts(2, 3, 4)])


def test_a_stored_integer_is_exact():
    def f(x, index):
        x[index] = 2**53 + 1
        return x

    scripted(f, (numbered(3, dtype=torch.int64), torch.tensor([1])))


BY_INDEX = (
    "x.gather(1, index); x.index_select(-1, index[0]); x.take(index - 2)",
    "x.index_select(0, index[0, 0]); x.take_along_dim(index[:1], 1); x[x != 0]",
    "x.scatter(1, index, y[:2, :2]); x.scatter(1, index, 1); x.scatter_add(0, index // 2, y[1:, 2:])",
    "x.index_add(1, index[1], y[:, :2]); x.index_copy(0, index[0], y[:2])",
    "x.index_fill(1, index[0] - 3, 1); x.put(index[0] - 1, y[0, :2])",
    "x.masked_scatter(x[0] != 0, y); x.masked_select(x[0] != 0)",
    "x.index_put([index[1]], y[:2], True); x.index_put([index[0], index[1]], y[0, :2])",
)
INDEX = torch.tensor([[2, 0], [1, 2]])


def test_gather_and_scatter_with_a_smaller_index():
    model = together(
        "x, y, index",
        *BY_INDEX,
        "x.scatter(1, index, y); x.nonzero(); x[0, 0].nonzero()",
    )
    for dtype in DTYPES:
        pairs = zip(layouts(3, 4, dtype=dtype), layouts(3, 4, dtype=dtype))
        model.check(*[(x, y, INDEX) for x, y in pairs])


def test_gradients():
    model = together("x, y, index", *BY_INDEX)
    same_gradients(model, numbered(3, 4), numbered(3, 4), INDEX)


@pytest.mark.parametrize("reduce", ["sum", "prod", "mean", "amax", "amin"])
def test_reducing_scatters(reduce):
    calls = [
        f"x.scatter_reduce(1, index, y, '{reduce}', include_self={own})"
        for own in (True, False)
    ]
    if reduce != "sum":
        calls.append(f"x.index_reduce(1, index[0], y, '{reduce}', include_self=False)")
    model = together("x, y, index", *calls)
    index = torch.tensor([[0, 0, 2], [1, 3, 1]])
    x, y = numbered(2, 4) - 3, numbered(2, 3) * 2 - 4.5
    model.check((x, y, index), (x.long(), y.long(), index), (x, y[:, :0], index[:, :0]))
    model.check((x, y.where(y > -2, math.nan), index), (x / 0, y / 0, index))
    same_gradients(model, x, y, index)
    same_gradients(model, x.clamp(0, 1), y.clamp(0, 1), index)


def test_a_static_graph_keeps_the_batch_free():
    model = together(
        "x, index",
        "x[torch.arange(x.size(0)), index[:, 0]]; x[:, index[0]]; x[x > 2]",
        "x.gather(1, index); x.scatter(1, index, 9.0); x.scatter_add(1, index, x)",
        "x.index_select(1, index[0]); x.take_along_dim(index, 1); x.nonzero()",
        "x.index_put([x > 2], torch.tensor(0.0)); x.index_put([index[:1, 0]], x[1])",
        "x.index_add(1, index[0], x[:, :2]); x.masked_scatter(x > 2, x)",
    )
    calls = [(numbered(n, 4), torch.tensor([[1, 3]] * n)) for n in (2, 3)]
    same_when_static(model, *calls)


def test_the_predictor_keeps_the_untouched_rows():
    model = together(
        "x, rows",
        "x.index_put([rows], torch.tensor(9.0)); x.index_put([rows], x[0], True)",
        "x.scatter(1, rows[:, None], 9.0)",
    )
    calls = [(numbered(n, 4), torch.tensor([1])) for n in (2, 5, 3)]
    same_in_the_predictor(model, *calls, as_documented=True)


OUT_OF_RANGE = """
    x[i]; x[:, i]; x[i, i]; x[i[:1], i.long()]; x.half()[i]; x[i[:1] != 9]; x.take(i * 3);
    x.index_select(1, i); x[0, 0].index_select(0, i[1:]); x.gather(1, i[None]);
    x.to(torch.int8).gather(1, i[None]); x.take_along_dim(i * 3); x.select(1, int(i[1]));
    x.scatter(1, i[None], 1.0); x.scatter_add(1, i[None], x); x.index_add(0, i, x[:2]);
    x.index_copy(0, i, x[:2]); x.index_fill(1, i, 1.0); x.put(i * 3, x[0, :2]);
    x.index_put([i[:1], i], x[0, 0]); x.index_put([i[:1] != 9], x[0, 0]);
    x.masked_scatter(x >= 0, x[0, :1]); x.narrow(0, int(i[1]), 2); x.narrow(1, 2, 2);
    x.as_strided([2], [1], int(i[1]) * 40)
"""


@pytest.mark.parametrize("call", [call.strip() for call in OUT_OF_RANGE.split(";")])
def test_an_index_raises_where_it_does_in_pytorch(call):
    x = numbered(3, 3)
    calls = [(x, torch.tensor([0, last])) for last in (1, 2, 3, -1, -3, -4, -(2**40))]
    calls.append((x[:0].clone(), torch.tensor([0, 0])))
    together("x, i", call).check(*calls, may_raise=True)


@pytest.mark.parametrize(
    "call", ["x.index_select(1, i)", "x.scatter(1, i[None], 1.0)", "x[i[:1], i * 4]"]
)
@pytest.mark.parametrize("wrong", [3, -1])
def test_an_index_raises_in_a_static_graph_too(call, wrong):
    x, model = to_paddle(numbered(3, 3)), together("x, i", call).model
    static = paddle.jit.to_static(model, full_graph=True)
    static(x, paddle.to_tensor([0, 0]))
    with pytest.raises((IndexError, ValueError)):
        static(x, paddle.to_tensor([0, wrong]))


def test_gradients_with_negative_and_repeated_indices():
    model = together(
        "x, y, i",
        "x[:, i.long().flatten()]; x[i, i]; x.index_fill(1, i + 2, y[0, 0])",
        "x.index_put([i], y[0]); x.put(i, y[0]); x.index_copy(0, i + 2, y)",
    )
    same_gradients(model, numbered(3, 3), numbered(3, 3), torch.tensor([-1, 0, -1]))


def test_gradients_of_extremes_that_are_huge_or_not_finite():
    model = together("x, y, i", "x.scatter_reduce(0, i, y, 'amax')")
    x = torch.tensor([-3e38, -math.inf, -math.inf, 1.0])
    y = torch.tensor([-3e38, -math.inf, 2.0, math.nan])
    same_gradients(model, x, y, torch.arange(4))


def test_complex_products_and_means():
    model = together(
        "x, y, i",
        "x.scatter_reduce(0, i, y, 'prod'); x.scatter_reduce(0, i, y, 'mean')",
        "x.scatter_reduce(0, i, y, 'prod', include_self=False)",
    )
    x, y = torch.randn(2, 4, dtype=torch.complex64)
    model.check((x, y, torch.tensor([1, 1, 3, 1])))


def test_strided_copies_have_pytorchs_gradients():
    model = together(
        "x, y",
        "torch.as_strided_scatter(x, y, [2], [2]); x.as_strided([2, 2], [1, 1], 1)",
        "torch.as_strided_scatter(x, y, [2], [3], 1); x[:, 1:].as_strided([4], [1])",
    )
    same_gradients(model, numbered(2, 3), numbered(2))


def test_an_empty_slice_takes_an_empty_view():
    def f(x, y, n: int):
        x[n:] = y[:-n]
        x[:, 1:n] = y[:, 1:n]
        return x, y[n:].expand(2, -1, -1)

    scripted(f, *[(numbered(3, 3), numbered(3, 3), n) for n in (1, 2, 3, 5)])


def test_gradients_in_half_precision():
    calls = "x.repeat(2, 1)", "torch.cat([x, y])", "x[y.long()[0]]"
    model = together("x, y", *[f"{call}.float()" for call in calls])
    for dtype in (torch.float16, torch.bfloat16):
        same_backward(model, numbered(2, 2, dtype=dtype), torch.ones(2, 2, dtype=dtype))
