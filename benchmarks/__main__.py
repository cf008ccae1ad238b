"""Print one table: each ratio, from this run, beside its target."""

from __future__ import annotations

import tempfile
from pathlib import Path

import click

from benchmarks import converting, generating, loading, running, scaling, training
from benchmarks.workspace import Workspace

PARTS = {
    "convert": converting.rows,
    "scale": scaling.rows,
    "load": loading.rows,
    "run": running.rows,
    "train": training.rows,
    "generate": generating.rows,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--repeats", default=5, type=click.IntRange(1), show_default=True)
@click.option(
    "--keep",
    type=click.Path(path_type=Path, file_okay=False),
    help="Keep the models in this folder, and use those that are there.",
)
def main(parts: tuple[str, ...], repeats: int, keep: Path | None) -> None:
    """Measure PARTS, or all. Nothing else should be running."""
    click.echo("| What | Model | Measured | Target | Met |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace((keep or Path(scratch)).resolve(), repeats)
        for part in parts or PARTS:
            for row in PARTS[part](workspace):
                click.echo(row)


if __name__ == "__main__":
    main()
