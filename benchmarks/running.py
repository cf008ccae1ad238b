"""How fast generated packages run."""

from __future__ import annotations

import json
from collections.abc import Iterator

from benchmarks.converting import TIME_LIMITS
from benchmarks.workspace import (
    X2GEN,
    Failed,
    Row,
    Workspace,
    answer,
    at_most,
    job,
    measure,
)

HAND_WRITTEN = {"ResNet-50": "resnet50", "MobileNetV2": "mobilenet_v2"}
# On brighter noise its mask logits reach 1000, and hardly any input can be checked.
CHECKED_AT = {"Mask R-CNN": ["images=3x320x320:float32:0.35..0.55"]}


def rows(workspace: Workspace) -> Iterator[Row]:
    for name in [*TIME_LIMITS, *HAND_WRITTEN]:
        measure(workspace.conversion(name))
    for name in TIME_LIMITS:
        share = answer(job("dygraph", workspace.model(name)))["helpers"]
        yield Row("Time in helpers", name, f"{share:.1%}", "< 5%", share < 0.05)
    for name, theirs in HAND_WRITTEN.items():
        found = answer(job("dygraph", workspace.model(name), theirs))
        yield at_most("Forward / `paddle.vision`", name, found["forward"], 1.03)
    yield from _predictor_rows(workspace)


def _predictor_rows(workspace: Workspace) -> Iterator[Row]:
    what = "Predictor / PyTorch eager"
    for name in TIME_LIMITS:
        folder, about = workspace.model(name), workspace.about(name)
        specs = [f"--input={spec}" for spec in CHECKED_AT.get(name, about["specs"])]
        export = [*X2GEN, "export", folder / "converted", "-o", folder / "static"]
        try:
            exported = json.loads(measure([*export, *specs, "--json"]).output)
        except Failed:
            yield Row(what, name, "does not export")
            continue
        keeping = ["keep"] * exported["keeps_memory"]
        jobs = job("predictor", folder, exported["onednn"], *keeping), job(
            "eager", name
        )
        rounds = [[*map(answer, jobs)] for _ in range(workspace.repeats)]
        ours, theirs = map(min, zip(*rounds))
        yield at_most(what, name, ours / theirs, 1, f"{ours * 1000:.4g} ms")
