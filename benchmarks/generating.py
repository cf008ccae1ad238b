"""How fast a converted language model generates, and what converting it takes."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.workspace import X2GEN, Row, Workspace, answer, job, measure

NAME, SHOWN = "distilbert/distilgpt2", "distilgpt2"


def rows(workspace: Workspace) -> Iterator[Row]:
    folder = workspace.folder / SHOWN
    folder.mkdir(parents=True, exist_ok=True)
    loading = measure(job("pretrained", NAME))
    options = ["-o", folder / "converted", "--no-verify", "--force"]
    converting = measure([*X2GEN, "convert", f"hf:{NAME}", *options])
    used, limit = converting.megabytes, loading.megabytes * 1.2 + 300
    measured = f"{used:.0f} MB (loading {loading.megabytes:.0f} MB)"
    yield Row("Memory to convert", SHOWN, measured, f"≤ {limit:.0f} MB", used <= limit)
    ours, theirs = answer(job("generate", NAME, folder))
    measured = f"{ours / theirs:.2f} ({ours:.1f}, {theirs:.1f})"
    yield Row("Tokens a second / transformers'", SHOWN, measured, "≥ 1", ours >= theirs)
    measure(
        [*X2GEN, "export", folder / "converted", "-o", folder / "deployed" / "model"]
    )
    ours, theirs = answer(job("serve", NAME, folder / "converted"))
    measured = f"{ours / theirs:.2f} ({ours:.1f}, {theirs:.1f})"
    what = "Tokens a second in the predictor / transformers'"
    yield Row(what, SHOWN, measured, "≥ 1.3", ours >= 1.3 * theirs)
