"""The command line. Commands import their work late, so that `--help` is instant."""

from __future__ import annotations

from pathlib import Path

import click

from x2gen.commands.terminal import Progress, Result, run
from x2gen.version import __version__

PATH = click.Path(path_type=Path, readable=False)
FILE = click.Path(path_type=Path, exists=True, dir_okay=False)

model_argument = click.argument("model", type=PATH)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as JSON."
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="x2gen")
def main() -> None:
    """Turn a TorchScript model into readable, runnable PaddlePaddle source.

    Exit status: 0 done, 1 refused or mismatched, 2 wrong usage.
    """


@main.command()
@model_argument
@click.option(
    "-o", "--output", type=PATH, required=True, metavar="DIR", help="The package."
)
@click.option("--no-verify", is_flag=True, help="Only convert.")
@click.option(
    "--force",
    is_flag=True,
    help="Replace DIR even if it was edited, or the new package mismatches.",
)
@click.option(
    "--dtype",
    type=click.Choice(["float32"]),
    help="Turn a half-precision model into a float32 one.",
)
@click.option(
    "--plugin",
    "plugins",
    type=FILE,
    multiple=True,
    help="A Python file that adds operators. Repeatable.",
)
@click.option(
    "--allow-missing",
    is_flag=True,
    help="Leave a function to fill in for each operator that does not convert.",
)
@json_option
def convert(
    model: Path,
    output: Path,
    no_verify: bool,
    force: bool,
    dtype: str | None,
    plugins: tuple[Path, ...],
    allow_missing: bool,
    as_json: bool,
) -> None:
    """Write MODEL as a Paddle package, and verify it."""

    def work(progress: Progress) -> Result:
        from x2gen.commands.converting import convert_file
        from x2gen.conversion import Options

        options = Options(plugins, allow_missing, dtype)
        return convert_file(model, output, options, force, progress)

    run(work, as_json)


@main.command()
@model_argument
@click.option("--ir", is_flag=True, help="Also print the optimized IR.")
@json_option
def inspect(model: Path, ir: bool, as_json: bool) -> None:
    """Show MODEL's modules, methods and operators, and what is missing."""

    def work(progress: Progress) -> Result:
        from x2gen.commands.inspection import inspect_file

        return inspect_file(model, ir, progress)

    run(work, as_json)


@main.command()
@click.argument("pattern", default="")
@json_option
def ops(pattern: str, as_json: bool) -> None:
    """List the operators that convert.

    PATTERN is a part of a name, or a name with wildcards such as 'max_pool*'.
    """

    def work(progress: Progress) -> Result:
        from x2gen.commands.operators import list_operators

        return list_operators(pattern)

    run(work, as_json)


if __name__ == "__main__":
    main(prog_name="x2gen")
