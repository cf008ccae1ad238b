"""What a conversion costs, over a process that only loads the file, and over the peer."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.util import find_spec

from benchmarks.workspace import X2GEN, Failed, Row, Workspace, at_most, job, measure

TIME_LIMITS = {
    "ResNet-18": 1.3,
    "ResNet-152": 1.4,
    "BERT-base": 1.6,
    "Silero VAD": 1.3,
    "Mask R-CNN": 2.0,
}
VERIFIED = ("ResNet-18", "ResNet-152", "BERT-base")
SPARE_MEGABYTES = 100


def rows(workspace: Workspace) -> Iterator[Row]:
    for name, limit in TIME_LIMITS.items():
        floor, ours = workspace.side_by_side(
            workspace.floor(name), workspace.conversion(name)
        )
        note = f"{ours.seconds:.2f} s, {floor.seconds:.2f} s"
        yield at_most("Time / floor", name, ours.seconds / floor.seconds, limit, note)
        yield _against_peer(workspace, name, ours.seconds)
        extra = ours.megabytes - floor.megabytes
        allowed = SPARE_MEGABYTES + workspace.about(name)["largest_megabytes"]
        target = f"≤ {allowed:.0f} MB"
        yield Row(
            "Memory over floor", name, f"{extra:.0f} MB", target, extra <= allowed
        )
    for name in VERIFIED:
        verifying = [w for w in workspace.conversion(name) if w != "--no-verify"]
        floor, ours = workspace.side_by_side(workspace.floor(name), verifying)
        note = f"{ours.seconds:.2f} s, {floor.seconds:.2f} s"
        ratio = ours.seconds / floor.seconds
        yield at_most("Time with verification / floor", name, ratio, 2, note)
    floor, help_ = workspace.side_by_side(
        workspace.floor("ResNet-18"), [*X2GEN, "--help"]
    )
    yield at_most("`--help` / floor", "ResNet-18", help_.seconds / floor.seconds, 0.1)


def _against_peer(workspace: Workspace, name: str, seconds: float) -> Row:
    what = "Time / X2Paddle's"
    if not find_spec("x2paddle"):
        return Row(what, name, "X2Paddle is not installed")
    try:
        peer = measure(
            job("peer", workspace.model(name), workspace.about(name)["mode"])
        )
    except Failed:
        return Row(what, name, "X2Paddle cannot convert it")
    return at_most(what, name, seconds / peer.seconds, 1, f"its {peer.seconds:.1f} s")
