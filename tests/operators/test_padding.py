"""Padding in every mode."""

import itertools
from typing import List

import torch.nn.functional as F
from support.conversions import scripted
from support.moved_elements import (
    DTYPES,
    layouts,
    numbered,
    same_gradients,
    same_in_the_predictor,
    same_when_static,
    together,
)

MODES = ("constant", "reflect", "replicate", "circular")
EVERY_MODE = [f"torch.ops.aten.pad(x, [2, 1, -1, 1], '{mode}')" for mode in MODES]


def test_every_mode_with_sizes_of_either_sign():
    def f(x, sizes: List[int], mode: str):
        return F.pad(x, sizes, mode)

    model = scripted(f)
    for mode, pair in itertools.product(
        MODES, itertools.product((-2, 0, 1, 3), (-1, 0, 3))
    ):
        model.check(*[(x, [*pair, 1, -1], mode) for x in layouts(2, 4, 5)])
    for mode in MODES:
        model.check((numbered(0, 2, 4), [3, 3], mode), (numbered(2, 4), [1, 0], mode))


def test_a_constant_in_every_dtype_and_on_every_axis():
    model = together(
        "x",
        "torch.constant_pad_nd(x, [1, 0, 0, 2], 1); torch.constant_pad_nd(x, [-1, 2])",
        "torch.constant_pad_nd(x, [-3, 1], 0.1); torch.constant_pad_nd(x, [2, -4], 1)",
    )
    model.check(*[(numbered(2, 4, dtype=dtype),) for dtype in DTYPES])


def test_gradients():
    same_gradients(together("x", *EVERY_MODE), numbered(2, 4, 5))


def test_a_static_graph_keeps_the_batch_free():
    model = together(
        "x", *EVERY_MODE, "torch.constant_pad_nd(x, [x.size(0) - 2, 1, 0, x.size(0)])"
    )
    same_when_static(model, *[(numbered(n, 4, 5),) for n in (1, 2, 3)])


def test_the_default_predictor_pads_every_axis():
    model = together(
        "x", "torch.constant_pad_nd(x, [1, 2, 3, 0, 0, 1], 7)", *EVERY_MODE
    )
    same_in_the_predictor(model, (numbered(3, 4, 5),), (numbered(1, 4, 5),))
