"""torchvision's operators."""

import pytest
import torch
import torchvision
from support.conversions import scripted
from support.moved_elements import layouts, same_gradients, together


def boxes(count, side=12.0):
    corners = torch.rand(count, 2) * side - 2
    return torch.cat([corners, corners + torch.rand(count, 2) * side / 2], 1)


def rois(count):
    return torch.cat([torch.randint(0, 2, (count, 1)) * 2.0, boxes(count, 24.0)], 1)


def test_nms_keeps_the_first_of_tied_boxes():
    def f(found, scores, limit: float):
        return torchvision.ops.nms(found, scores, limit)

    model = scripted(f)
    for count in (0, 1, 70, 300):
        scores = torch.randint(0, 4, (count,)).float()
        for limit in (0.0, 0.3, 0.5, 0.7):
            whole = boxes(count).round()  # ratios that equal the limit, and flat boxes
            model.check((boxes(count), scores, limit), (whole, scores, limit))
            model.check((whole.double(), scores.double(), limit))


POOLS = (
    "torch.ops.torchvision.roi_align(x, rois, 0.5, 2, 3, 2, False)",
    "torch.ops.torchvision.roi_align(x, rois, 0.5, 2, 3, -1, True)",
    "torch.ops.torchvision.roi_pool(x, rois, 0.5, 2, 3)",
    "torch.ops.torchvision.ps_roi_align(x, rois, 0.5, 2, 3, 2)",
    "torch.ops.torchvision.ps_roi_align(x, rois, 0.5, 2, 3, -1)",
    "torch.ops.torchvision.ps_roi_pool(x, rois, 0.5, 2, 3)",
)


@pytest.mark.parametrize("pool", POOLS)
def test_pools_take_boxes_in_any_order(pool):
    model = together("x, rois", pool)
    flat = rois(8)[:, [0, 1, 2, 1, 4]]
    for x in layouts(3, 12, 9, 10):
        model.check((x, rois(30)), (x, rois(30).round()), (x, rois(0)), (x, flat))
    model.check((x.double(), rois(5).double()))


def test_gradients_of_the_pools():
    pools = [pool if ".roi_align" in pool else f"{pool}[0]" for pool in POOLS]
    model = together("x, fixed", *(p.replace("rois", "fixed.float()") for p in pools))
    assert "argmax" not in model.code
    # At the image's edge, ps_roi_pool's backward pass does not match its forward pass.
    whole = torch.tensor([[2, 0, 1, 9, 12], [0, 3, 2, 14, 7], [2, 5, 5, 8, 13]])
    same_gradients(model, torch.randn(3, 6, 9, 10), whole)


class Deformed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.plain = torchvision.ops.DeformConv2d(4, 3, 2, bias=False)
        self.grouped = torchvision.ops.DeformConv2d(4, 6, 2, (2, 1), (3, 1), (2, 2), 2)

    def forward(self, x, offset, mask):
        return self.plain(x, offset[:, :8, :4, :4]), self.grouped(x, offset, mask)


def test_deformable_convolution():
    calls = [
        (torch.randn(n, 4, 5, 5), torch.randn(n, 16, 5, 5) * 2, torch.rand(n, 8, 5, 5))
        for n in (1, 3, 0)
    ]
    same_gradients(scripted(Deformed(), *calls), *calls[1])


def test_rotated_boxes():
    def f(a, b):
        return torch.ops.torchvision.box_iou_rotated(a, b)

    a = torch.rand(12, 5) * torch.tensor([4, 4, 5, 5, 720]) - torch.tensor(
        [0] * 4 + [360]
    )
    upright = torch.tensor([[1, 1, 2, 2, 0], [2, 1, 2, 2, 90], [1, 1, 0, 2, 0.0]])
    scripted(f, (a, a[:7]), (upright, upright), (a.double(), a.double()), (a[:0], a))
