"""Graphs whose sizes follow their values, as a detector's do."""

import math
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from support.conversions import assert_same
from support.deployment import (
    export,
    operators_of,
    packaged,
    predicts_as_torch,
    prefix_of,
    served,
)
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import MultiScaleRoIAlign

SEEDED = torch.Generator().manual_seed(0)
IMAGES = [
    (torch.rand(2, h, w, generator=SEEDED),) for h, w in [(9, 14), (6, 5), (12, 7)]
]
IMAGES.insert(1, (torch.zeros(2, 8, 7),))  # in which nothing is found


def boxes_in(image):
    """One at each bright pixel. Some reach past the image."""
    corners = (image[0] > 0.85).nonzero().flip(1).float()
    return torch.cat([corners - 1, corners * 1.5 - 1], 1), image[1][image[0] > 0.85]


def suppressing(image):
    boxes, scores = boxes_in(image)
    scores, best = scores.topk(min(scores.size(0), 9))
    kept = torch.ops.torchvision.nms(boxes[best], scores, 0.1)
    return boxes[best][kept], best[kept[:3]]


def pooling_at_a_computed_scale(image):
    boxes, _ = boxes_in(image)
    rois = F.pad(boxes, [1, 0])
    scale = image.size(1) / 11
    return torch.ops.torchvision.roi_align(image[None], rois, scale, 2, 3, 2, False)


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 3, 3, padding=1)
        self.up = nn.ConvTranspose2d(3, 2, 2, 2)
        self.linear = nn.Linear(32, 5)

    def forward(self, image):
        boxes, _ = boxes_in(image)
        x = self.up(self.conv(boxes.view(-1, 1, 2, 2)).relu()).relu()
        return F.pad(x.sigmoid(), [1] * 4), self.linear(x.flatten(1)).softmax(-1)


class MaskHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, 3, 3, padding=1),
            nn.ReLU(),
            nn.ConvTranspose2d(3, 6, 3, 3),
            nn.ReLU(),
            nn.Conv2d(6, 2, 1),
        )

    def forward(self, image):
        boxes, scores = boxes_in(image)
        return self.layers((boxes * scores[:, None]).view(-1, 1, 1, 4))


def test_a_mask_head_runs_as_plain_convolutions_and_keeps_nan():
    converted = packaged(MaskHead())
    onednn = export(converted, "2x?x?")["onednn"]
    text = Path(f"{prefix_of(converted)}.json").read_text()
    assert '"1.relu"' in text and '"1.conv2d_transpose"' not in text
    spoilt = IMAGES[0][0].clone()
    spoilt[1, :4] = math.nan
    predicts_as_torch(converted, *IMAGES, (spoilt,), IMAGES[1], onednn=onednn)


class Pyramid(nn.Module):
    def __init__(self):
        super().__init__()
        self.low, self.high = nn.Conv2d(2, 16, 1), nn.Conv2d(16, 16, 3, padding=1)

    def forward(self, image):
        x = self.high(self.low(image[None]).relu())
        boxes = boxes_in(image)[0].clone()
        boxes[:, 0] = 1.0  # ends the stretch that has two ways
        return boxes, x.cumsum(1)


def test_features_of_free_size_leave_the_slow_way_in_order():
    converted = packaged(Pyramid())
    onednn = export(converted, "2x?x?")["onednn"]
    assert operators_of(converted)["relu"]
    spoilt = IMAGES[0][0].clone()
    spoilt[1, 0, 0] = math.nan
    predicts_as_torch(converted, *IMAGES, (spoilt,), onednn=onednn)


class Rows(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv1d(2, 3, 1), nn.Tanh(), nn.Conv1d(3, 2, 2))

    def forward(self, image):
        x = boxes_in(image)[0].view(-1, 2, 2)
        for layer in self:
            x = layer(x)
        return x.squeeze(2)


def pasting(image):
    boxes, scores = boxes_in(image)
    canvases = []
    for index, (box, score) in enumerate(zip(boxes.long(), scores)):
        h, w = max(int(box[3] - box[1]), 1), max(int(box[2] - box[0]), 1)
        patch = F.interpolate(image[None], [h, w], mode="bilinear")[0, 0]
        canvas = torch.zeros(image.shape[1:])
        canvas[:h, :w] = patch * score + index
        canvases.append(canvas)
    if len(canvases) > 0:
        return torch.stack(canvases)
    return torch.empty([0, image.size(1), image.size(2)])


@pytest.mark.parametrize(
    "source", [suppressing, pooling_at_a_computed_scale, Head(), Rows(), pasting]
)
def test_any_number_of_boxes(source):
    converted = packaged(source)
    report = export(converted, "2x?x?")
    assert report["onednn"] == "fused"
    predicts_as_torch(converted, *IMAGES, onednn=report["onednn"])


def test_a_constant_canvas_is_blank_in_each_round():
    converted = packaged(pasting)
    onednn = export(converted, "2x9x14")["onednn"]
    predicts_as_torch(converted, IMAGES[0], (IMAGES[0][0].flip(2),), onednn=onednn)


def parts():
    stages = nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.Conv2d(4, 6, 3, 2, 1))
    backbone = BackboneWithFPN(stages, {"0": "0", "1": "1"}, [4, 6], 8)
    return backbone, AnchorGenerator(((16,), (32,), (64,)), ((0.5, 1.0),) * 3)


def pool(size):
    return MultiScaleRoIAlign(
        ["0", "1"], size, 2, canonical_scale=24, canonical_level=3
    )


def faster_rcnn(kind=detection.FasterRCNN, **more):
    backbone, anchors = parts()
    return kind(
        backbone,
        rpn_anchor_generator=anchors,
        rpn_pre_nms_top_n_test=20,
        rpn_post_nms_top_n_test=12,
        box_roi_pool=pool(2),
        box_head=TwoMLPHead(32, 16),
        box_predictor=FastRCNNPredictor(16, 3),
        box_score_thresh=0.335,
        box_detections_per_img=6,
        **more,
    )


def mask_rcnn(**more):
    head, predictor = MaskRCNNHeads(8, [8], 1), MaskRCNNPredictor(8, 4, 3)
    more |= {"mask_roi_pool": pool(4), "mask_head": head, "mask_predictor": predictor}
    return faster_rcnn(detection.MaskRCNN, **more)


def retinanet(**more):
    """It has over 1000 candidates in some images, for which NMS goes class by class."""
    backbone, anchors = parts()
    more |= {"score_thresh": 0.5, "detections_per_img": 6}
    return detection.RetinaNet(backbone, 3, anchor_generator=anchors, **more)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "build, count", [(faster_rcnn, 2), (mask_rcnn, 1), (retinanet, 1)]
)
def test_torchvisions_detectors(build, count):
    torch.manual_seed(0)
    model = build(min_size=64, max_size=96, image_mean=[0.0] * 3).eval()
    for name, weight in model.named_parameters():  # so that black scores too low
        fill = nn.init.zeros_ if name.endswith("bias") else nn.init.xavier_normal_
        fill(weight)
    converted = packaged(model)
    run = served(converted, *["images=3x?x?"] * count)
    sizes = [(75, 101), (64, 64), (120, 50), (33, 47), (50, 90)]
    images = [torch.rand(3, *size) - 0.5 for size in sizes]
    images[2:2] = [torch.zeros(3, 50, 70)] * count
    counts = []
    for start in range(len(images) - count + 1):
        given = images[start : start + count]
        with torch.no_grad(), torch.jit.optimized_execution(False):
            _, found = converted.reference(given)
        assert_same(run(*given), [x for one in found for x in one.values()])
        counts.append(sum(len(one["boxes"]) for one in found))
    assert counts.count(0) == 1
