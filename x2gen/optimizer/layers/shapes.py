"""Layers that reshape, pad or resize their input."""

from __future__ import annotations

from x2gen.ir.program import Setting, Stock
from x2gen.ir.windows import RESIZES, compact, resizes_alike, spread
from x2gen.optimizer.modules.layers import Usage, recognise


@recognise("Flatten", "flatten")
def _flatten(usage: Usage) -> Stock:
    start = Setting("start_axis", usage.attrs["start_dim"], 1)
    return Stock(
        "nn.Flatten", [start, Setting("stop_axis", usage.attrs["end_dim"], -1)]
    )


@recognise("Unflatten", "unflatten")
def _unflatten(usage: Usage) -> Stock | None:
    sizes = tuple(usage.attrs["sizes"])
    settings = [Setting("axis", usage.attrs["dim"]), Setting("shape", sizes)]
    return Stock("nn.Unflatten", settings) if all(sizes) else None


_SHUFFLES = {
    "aten::pixel_shuffle": "nn.PixelShuffle",
    "aten::pixel_unshuffle": "nn.PixelUnshuffle",
    "aten::channel_shuffle": "nn.ChannelShuffle",
}


@recognise("PixelShuffle PixelUnshuffle ChannelShuffle", " ".join(_SHUFFLES))
def _shuffle(usage: Usage) -> Stock | None:
    settings = [Setting(name, value) for name, value in usage.attrs.items()]
    return Stock(_SHUFFLES[usage.layer.kernel], settings) if usage.is_batch(2) else None


_PADS = "Zero Constant Reflection Replication Circular".split()


@recognise(" ".join(f"{kind}Pad{n}d" for kind in _PADS for n in (1, 2, 3)), "pad")
def _pad(usage: Usage) -> Stock | None:
    sides, mode = usage.attrs["pad"], usage.attrs["mode"]
    axes, value = len(sides) // 2, float(usage.attrs["value"] or 0)
    if axes not in (1, 2, 3) or not usage.is_batch(axes) or min(sides) < 0:
        return None
    settings = [
        Setting("padding", compact(sides)),
        Setting("mode", mode, "constant"),
        Setting("value", value, 0.0),
    ]
    return Stock(f"nn.Pad{axes}D", settings)


@recognise(
    "Upsample UpsamplingNearest2d UpsamplingBilinear2d",
    " ".join(["x2gen::interpolate", *RESIZES]),
)
def _upsample(usage: Usage) -> Stock | None:
    attrs, rank = usage.attrs, usage.facts.rank
    if usage.layer.kernel in RESIZES:
        mode, axes, antialias = RESIZES[usage.layer.kernel]
        size, scale, rank = attrs["output_size"], attrs.get("scale_factors"), axes + 2
        if any(attrs.get(f"scales{axis}") for axis in ("", "_d", "_h", "_w")):
            return None
    else:
        mode, antialias = attrs["mode"], bool(attrs.get("antialias"))
        size, scale = attrs["size"], attrs["scale_factor"]
    if antialias or not usage.takes_floats:
        return None
    settings = [
        Setting("scale_factor", scale and compact(spread(scale, 1)), None),
        Setting("mode", mode, "nearest"),
        Setting("align_corners", bool(attrs.get("align_corners")), False),
    ]
    # Paddle places the samples in float32.
    if usage.facts.dtype != "float64" and resizes_alike(mode, size, scale, rank):
        pair = Setting("size", size and tuple(spread(size, 2)), None)
        return Stock("nn.Upsample", [pair, *settings])
    recomputes = bool(attrs.get("recompute_scale_factor"))
    settings.append(Setting("recompute_scale_factor", recomputes, False))
    sizes = Setting("size", size and compact(spread(size, 1)), None)
    return Stock("ops.Upsample", [sizes, *settings])
