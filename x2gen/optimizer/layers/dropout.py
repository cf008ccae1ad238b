"""Dropout layers."""

from __future__ import annotations

from x2gen.ir.program import Setting, Stock
from x2gen.optimizer.modules.layers import Usage, recognise

_LAYERS = {
    "aten::dropout": "nn.Dropout",
    "aten::alpha_dropout": "nn.AlphaDropout",
    "aten::feature_alpha_dropout": "nn.FeatureAlphaDropout",
}


@recognise("Dropout AlphaDropout FeatureAlphaDropout", " ".join(_LAYERS))
def _dropout(usage: Usage) -> Stock | None:
    stock = Stock(_LAYERS[usage.layer.kernel], [Setting("p", usage.attrs["p"])])
    return stock if usage.takes_floats else None


@recognise("Dropout1d Dropout2d Dropout3d", "feature_dropout")
def _channel_dropout(usage: Usage) -> Stock | None:
    chance = Setting("p", usage.attrs["p"])
    for axes in (2, 3):
        if usage.is_batch(axes):
            return Stock(f"nn.Dropout{axes}D", [chance])
    stock = Stock("nn.Dropout", [chance, Setting("axis", (0, 1), None)])
    return stock if usage.takes_floats else None
