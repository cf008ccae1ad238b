"""Reading and writing by index tensors and masks."""

import math
from typing import List, Optional

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support.conversions import from_text, scripted, traced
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
        column = x.float().reshape(-1, 3)[:, 0]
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
