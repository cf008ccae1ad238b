"""The benchmark's models, with random weights unless they are published as files."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn


@dataclass
class Model:
    module: Any
    args: tuple[Any, ...]
    mode: str = "trace"  # or "script", "freeze", "file"


class Encoder(nn.Module):
    def __init__(self, kind: str) -> None:
        from transformers import AutoConfig, AutoModel

        super().__init__()
        self.bert = AutoModel.from_config(AutoConfig.for_model(kind))

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        return self.bert(input_ids, attention_mask)[0]


class Steps(nn.Module):
    """One long method."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count
        self.weight = nn.Parameter(torch.randn(8, 8))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for step in range(self.count):
            x = torch.tanh(x @ self.weight).add_(x) * (1 - 1 / (step + 2))
        return x


class Writes(Steps):
    """Each step writes a tensor in place, and all of them stay live."""

    def forward(self, x: torch.Tensor) -> Any:
        y, kept = x @ self.weight, []
        for _ in range(self.count):
            y = y * 0.5
            y += x
            kept.append(y.relu_())
        return torch.stack(kept)


def _loops(count: int) -> torch.jit.ScriptModule:
    """One scripted method with many loops, each of which writes in place."""
    loop = """
    for _ in range(x.size(0)):
        y = torch.tanh(y @ self.weight)
        y += x"""
    blank = type(f"Loops{count}", (nn.Module,), {})()
    blank.weight = nn.Parameter(torch.randn(8, 8))
    module = torch.jit.script(blank)
    module.define(f"def forward(self, x):\n    y = x * 2{loop * count}\n    return y\n")
    return module


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(8, width), nn.Linear(width, 8)
        self.act = nn.ReLU(inplace=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.down(self.act(self.up(x)))


def _scaled(kind: str, times: int) -> Model:
    example = (torch.randn(2, 8),)
    if kind == "nodes":
        return Model(Steps(300 * times), example)
    if kind == "writes":
        return Model(Writes(200 * times), example)
    if kind == "loops":
        return Model(_loops(100 * times), example, "script")
    if kind == "weights":
        layers = (nn.Linear(2048, 2048) for _ in range(4 * times))
        return Model(nn.Sequential(*layers), (torch.randn(1, 2048),))
    blocks = nn.Sequential(*(Residual(1 + n % 7) for n in range(100 * times)))
    return Model(blocks, example, "freeze" if kind == "frozen" else "trace")


def build(name: str) -> Model:
    torch.manual_seed(0)
    image = (torch.randn(1, 3, 224, 224),)
    if name in ("BERT-base", "DistilBERT"):
        ids = torch.randint(1000, (1, 128))
        kind = name.lower().removesuffix("-base")
        return Model(Encoder(kind), (ids, torch.ones_like(ids)))
    if name == "Silero VAD":
        package = find_spec("silero_vad")
        if not (package and package.origin):
            raise SystemExit("Silero VAD is missing: pip install --no-deps silero-vad")
        file = Path(package.origin).parent / "data" / "silero_vad.jit"
        return Model(file, (torch.randn(1, 512), 16000), "file")
    if name == "Mask R-CNN":
        detector = torchvision.models.detection.maskrcnn_resnet50_fpn(
            weights_backbone=None, min_size=320, rpn_post_nms_top_n_test=100
        )
        return Model(detector, ([torch.rand(3, 320, 320)],), "script")
    if " " in name:
        kind, times = name.split()
        return _scaled(kind, int(times))
    short = name.lower().replace("-", "").replace("netv", "net_v")
    return Model(torchvision.models.get_model(short), image)
