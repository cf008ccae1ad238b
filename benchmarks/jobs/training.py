"""training.py FOLDER NAME: one step of a package, and of the model in stock layers."""

from __future__ import annotations

import importlib
import json
import sys
from collections.abc import Callable

import paddle
import paddle.nn.functional as F
from paddle import nn
from timing import fastest

BATCH, TOKENS, WORDS, WIDTH = 4, 128, 30522, 768


class Block(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.MultiHeadAttention(WIDTH, 12)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.first_norm, self.last_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.dropout = nn.Dropout(0.1)

    def forward(self, x: paddle.Tensor, mask: paddle.Tensor) -> paddle.Tensor:
        x = self.first_norm(x + self.attention(x, attn_mask=mask))
        return self.last_norm(x + self.dropout(self.down(F.gelu(self.up(x)))))


class DistilBert(nn.Layer):
    """Without dropout in its attention, which the trace lacks too."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(512, WIDTH)
        self.norm, self.dropout = nn.LayerNorm(WIDTH), nn.Dropout(0.1)
        self.blocks = nn.LayerList([Block() for _ in range(6)])

    def forward(self, ids: paddle.Tensor, mask: paddle.Tensor) -> paddle.Tensor:
        x = self.words(ids) + self.places(paddle.arange(ids.shape[1]))
        x = self.dropout(self.norm(x))
        added = (mask[:, None, None].astype("float32") - 1) * 1e9
        for block in self.blocks:
            x = block(x, added)
        return x


def step_of(model: nn.Layer, args: list[paddle.Tensor]) -> Callable[[], None]:
    """With the cheapest optimiser, so that it hides no difference."""
    model.train()
    optimiser = paddle.optimizer.SGD(1e-4, parameters=model.parameters())
    labels = paddle.randint(0, 10, [BATCH])

    def step() -> None:
        result = model(*args)
        F.cross_entropy(result[:, 0] if result.ndim == 3 else result, labels).backward()
        optimiser.step()
        optimiser.clear_grad()

    return step


sys.path.insert(0, sys.argv[1])
converted = importlib.import_module("converted").load()
if sys.argv[2] == "DistilBERT":
    ids = paddle.randint(1, WORDS, [BATCH, TOKENS])
    stock, inputs = DistilBert(), [ids, paddle.ones_like(ids)]
else:
    stock, inputs = paddle.vision.models.resnet18(), [
        paddle.randn([BATCH, 3, 224, 224])
    ]
print(json.dumps(fastest(step_of(converted, inputs), step_of(stock, inputs))))
