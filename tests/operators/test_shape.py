"""Views, their copies, and the operators that see strides."""

import pytest
import torch
from support.conversions import from_text, scripted, traced
from support.moved_elements import DTYPES, layouts, numbered, same_gradients, together

from x2gen import ConversionError


def test_views_of_any_dtype_and_layout():
    model = together(
        "x",
        "x.reshape([-1, 4]); x.flatten(1); x.flatten(0, 1); x.ravel(); x.mT; x.mH",
        "x.unflatten(2, [2, -1]); x.permute(2, 0, -2); x.transpose(0, -1); x[0].t()",
        "x.movedim([0, 1], [-1, 0]); x.unsqueeze(-2).squeeze([0, 2]); x.squeeze(1)",
        "x[:, :1].expand(2, -1, 5, -1); x[:1].expand_as(x); x.reshape_as(x.mT)",
        "x.narrow(1, 1, 2); x.narrow(-1, -3, 2); x[1:].narrow(x.dim() - 1, 1, 2)",
        "x.select(x.dim() - 1, -1); x.diagonal(1, -1, 1); x.unfold(2, 3, 1)",
        "torch.atleast_3d(x[0]); torch.atleast_2d([x[0, 0], x[0, 0, 0]])",
        "torch.broadcast_tensors([x[:, :1], x[0, :, :1], x[0, 0, 0]])",
        "torch._shape_as_tensor(x); torch.slice_copy(x, 1, 1, 9, 2)",
        "torch.unbind_copy(x, 1); torch.split_copy(x, 3, 2); torch.t_copy(x[0])",
    )
    model.check(*[(numbered(2, 3, 4, dtype=dtype),) for dtype in DTYPES])
    model.check(*[(x,) for x in layouts(2, 3, 4)])


def test_scalars_and_empty_tensors():
    together(
        "x",
        "x.transpose(0, -1); x.movedim(0, 0); x.flatten(); x.squeeze(0); x.flip(0)",
        "x.unfold(0, 0, 1); torch.atleast_3d(x); x.unsqueeze(0); x.roll(1)",
    ).check((torch.tensor(2.0),), (torch.zeros(0),), (torch.zeros(2, 0),))
    together("x", "x.reshape(3, 0, 5); x.reshape(-1, 3); x.view(0, 7)").check(
        (torch.zeros(2, 0, 3),)
    )


def test_views_are_spelled_plainly():
    def heads(x):
        return x.view(x.size(0), -1, 2, 2).transpose(1, 2).contiguous().flatten(1)

    code = traced(heads, (numbered(2, 8),), (numbered(3, 4),)).code
    assert "x.reshape([x.shape[0], -1, 2, 2]).transpose(1, 2).flatten(1)" in code


VIEWS = """
    x.view(-1); x.reshape(-1); x.t().reshape(-1); x.t().reshape(2, 2, 4); x.flatten()
    x[:, ::2].flatten(); x[:, :2].flatten(); x[:, ::2].ravel(); x.contiguous()
    x.t().contiguous(); x[:1, :2].contiguous(); x.chunk(3, 1)[1]; x.split(3)[1]
    x.split([1, 3], 1)[1]; x.unbind(1)[2]; x.tensor_split(3)[2]; x.hsplit(2)[1]
    x[1:].narrow(x.dim() - 2, 1, 2); x.diagonal(1); x.unfold(0, 2, 2); x.mT; x.mH
    x.movedim(0, 1); torch.atleast_3d(x); x[1:].as_strided([2], [5])
    x.expand(1, 4, 4).contiguous(); x.expand(2, 4, 4).contiguous(); torch.cat([x])
    x.repeat(1, 1); x.flip([0]); x.roll(0); torch.t_copy(x); x.diag()
    torch.constant_pad_nd(x, [0, 0]); torch.constant_pad_nd(x, [-1, 0])
    x.view(1, 2, 2, 4).contiguous(memory_format=2)
    x[1, 2].view(1); x[1, 2].flatten(); x[1, 2].ravel()
    torch.channel_shuffle(x[None], 1); x.rot90(0); x.repeat_interleave(1, 0)
"""


def test_a_write_reaches_the_base_when_it_does_in_pytorch():
    views = [view for line in VIEWS.strip().split("\n") for view in line.split(";")]
    lines = ["def f(given):", "found = []"]
    for view in views:
        lines += ["x = given.clone()", f"y = {view}", "y.add_(100)", "found += [x, y]"]
    scripted(from_text("\n    ".join([*lines, "return found\n"])), (numbered(4, 4),))


def test_contiguous_leaves_its_input_a_view():
    def f(x):
        view = x.t()
        total = view.contiguous().view(-1).clone()
        view.add_(1)
        return total, x

    scripted(f, (numbered(2, 3),))


def test_a_write_into_overlapping_windows_is_refused():
    def packed(x):
        windows = x.clone().unfold(0, 2, 1).contiguous()
        windows[0, 1] = 9.0
        return windows

    def shared(x):
        windows = x.clone().unfold(0, 2, 1)
        windows[0, 1] = 9.0
        return windows

    scripted(packed, (numbered(4),))
    with pytest.raises(ConversionError, match="overlap"):
        scripted(shared)


def test_a_write_through_expand_is_refused():
    def f(x):
        rows = x.clone().expand(2, 3)
        rows[0] = 1.0
        return rows

    with pytest.raises(ConversionError, match="share memory"):
        scripted(f)


def test_reshapes_in_place_change_only_their_own_tensor():
    def f(x):
        same, turned = x.view(2, 3), x.view(1, 2, 3)
        same.unsqueeze_(0)
        turned.squeeze_(0).t_()
        x.transpose_(0, 1)
        x[0] = 7.0
        return same, turned, x.dim()

    scripted(f, (numbered(2, 3),))


def test_resize():
    def alone(x):
        return (x + 1).resize_(2, 2), (x + 1).resize_as_(x.t())

    def shared(x):
        return x.resize_(2, 2)

    scripted(alone, (numbered(2, 3),))
    with pytest.raises(ConversionError, match="other memory"):
        scripted(shared)


def test_strides_are_those_of_pytorch():
    together(
        "x",
        "x.stride(); x.t().contiguous().stride(0); x[1:].is_contiguous()",
        "x.t().is_contiguous(); x[:1].t().is_contiguous(); x[1:, 1:].storage_offset()",
        "x.split([1, 3], 1)[1].as_strided([2, 2], [4, 1]); x.as_strided([3], [2], 1)",
        "x.t().contiguous().as_strided([4], [1]); x[1:].as_strided([2], [1], 0)",
        "torch.as_strided_scatter(x, x[0, :2], [2], [5], 1)",
    ).check((numbered(3, 4),), (numbered(4, 3).t(),))


def test_strides_of_an_uncertain_layout_are_refused():
    def told(x):
        return (x.t() + 1).as_strided([2], [1])

    def idle(x):
        y = x.t() + 1
        if not y.is_contiguous():
            y = y.contiguous()
        return y

    with pytest.raises(ConversionError, match="memory layout"):
        scripted(told)
    scripted(idle, (numbered(2, 3),))


def test_overlapping_windows_sum_their_gradients():
    model = together("x", "x.unfold(1, 3, 1); x.as_strided([3, 3], [1, 1], 2)")
    same_gradients(model, numbered(2, 5))


def test_no_gradient_goes_to_elements_outside_a_view():
    model = together("x", "x[1:].as_strided([3], [1], 1)")
    same_gradients(model, numbered(2, 3))
