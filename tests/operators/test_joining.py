"""Joining, splitting and rearranging."""

import torch
from support.conversions import scripted, traced
from support.moved_elements import (
    DTYPES,
    layouts,
    numbered,
    same_gradients,
    same_when_static,
    together,
)


def test_joins_promote_mixed_dtypes():
    model = together(
        "a, b",
        "torch.cat([a, b], -1); torch.stack([a, b], 1); torch.hstack([a[0], b[0, 0]])",
        "torch.vstack([a, b[0]]); torch.dstack([a, b]); torch.block_diag([a, b[0]])",
        "torch.column_stack([a, b[:, 0]]); torch.stack([a[0, 0], b[0, 0]])",
    )
    for first, second in zip(DTYPES, [*DTYPES[4:], *DTYPES[:4]]):
        model.check((numbered(2, 3, dtype=first), numbered(2, 3, dtype=second)))


def test_cat_skips_an_empty_vector():
    empty = torch.zeros(0, dtype=torch.float64)
    together("a, b", "torch.cat([a, b], 1); torch.cat([b, a, b], -2)").check(
        (empty, numbered(2, 3)), (empty, empty), (torch.zeros(2, 0), torch.zeros(0))
    )


def test_pieces_of_any_length():
    model = together(
        "x",
        "x.split(2); x.split(3, -1); x.split([1, 0, 3], 1); x.chunk(4); x.chunk(3, 1)",
        "x.unbind(); x.tensor_split(3); x.tensor_split([3, 1, -1, 9], 1); x.hsplit(2)",
        "x.vsplit([1]); x[None].dsplit(2); x.tensor_split(torch.tensor(3), 1)",
    )
    model.check(*[(x,) for rows in (0, 1, 5, 6) for x in layouts(rows, 4)])


REARRANGED = (
    "x.repeat_interleave(2, 1); x.flip([0, -1])",
    "x.repeat_interleave(0); x.repeat_interleave(torch.tensor([2, 0, 1, 3]), 2)",
    "x.repeat_interleave(torch.tensor([2]), -1); x.fliplr(); x.rot90(1, [1, -1])",
    "x.rot90(-1); x.roll([1, -5], [0, 2]); x.roll(3); x.tril(-1); x.triu(1)",
    "x.diag_embed(-1, 2, 0); x.flatten(1).diag(1); x.diagflat(); x.flatten().diag()",
    "torch.pixel_shuffle(x.mT.transpose(0, 1), 2); torch.channel_shuffle(x, 2)",
    "torch.pixel_unshuffle(x, 2); torch.slice_scatter(x, x[:, :1], 1, 1, 2)",
    "torch.select_scatter(x, x[:, 0], 1, -1); torch.combinations(x.flatten()[:3])",
    "torch.diagonal_scatter(x, x[:, 0, :2], 1, 1, 2)",
    "torch.cartesian_prod([x.flatten()[:2], x.flatten()[:3]])",
    "torch.meshgrid([x.flatten()[:2], x.flatten()[:3]], indexing='xy')[0]",
)


def test_rearranging():
    model = together("x", *REARRANGED)
    model.check(*[(numbered(3, 2, 4, dtype=dtype),) for dtype in DTYPES])
    model.check(*[(x,) for x in layouts(3, 2, 4)])
    same_gradients(model, numbered(3, 2, 4))


def test_tiling():
    model = together("x", "x.repeat(2, 1, 2); x.tile([2]); x.repeat(0, 1)")
    model.check(*[(x,) for x in layouts(2, 3)], (torch.tensor(True),))


def test_rearranging_a_known_dtype_is_plain():
    def f(x):
        y = x.float().reshape(-1, 4, 2, 2)
        shuffled = torch.pixel_shuffle(y, 2), torch.channel_shuffle(y, 2)
        return torch.cat([y, y.roll(1, 2), y.tril()], 1), shuffled

    converted = traced(f, (numbered(2, 16),), (numbered(0, 16),))
    assert "ops." not in converted.code


def test_fill_diagonal():
    together(
        "x", "x.clone().fill_diagonal_(9.0); x.clone().fill_diagonal_(9.0, True)"
    ).check(*[(numbered(*s),) for s in [(7, 2), (2, 5), (3, 3, 3), (0, 2)]])


def test_a_static_graph_keeps_the_batch_free():
    model = together(
        "x",
        "x.chunk(3, 1); x.split(3, -1); x.split([1, 3], 1); x.unbind(1); x.flip([1])",
        "torch.cat([x, x > 3], 1); torch.stack([x, x]); x.repeat_interleave(2, 1)",
        "torch.cat([x, x]).chunk(2); x.unfold(1, 2, 1); x.narrow(1, -2, 1); x.roll(1, 1)",
        "torch.meshgrid([x[:, 0], x[0]], indexing='ij'); x.repeat(1, 2); x.triu(1)",
        "x.view(x.size(0), 2, 2).transpose(0, -1); x[:1].expand_as(x)",
        "torch.pixel_shuffle(x.view(-1, 4, 1, 1), 2); x.unflatten(1, [2, 2])",
    )
    same_when_static(model, (numbered(2, 4),), (numbered(3, 4),))


def test_a_static_graph_joins_a_list_grown_in_a_loop():
    def f(x):
        rows = []
        for i in range(x.size(0)):
            rows.append(x[i] * 2)
        return torch.stack(rows, 1), torch.cat(rows)

    same_when_static(scripted(f), (numbered(2, 4),), (numbered(3, 4),))
