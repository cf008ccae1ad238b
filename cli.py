"""The command line. Commands import their work late, so that `--help` is instant."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from x2gen.commands.starting import importing, paddle_ahead
from x2gen.commands.terminal import Progress, Reply, run
from x2gen.verify.checks import Checks
from x2gen.version import __version__

PATH = click.Path(path_type=Path, readable=False)
FILE = click.Path(path_type=Path, exists=True, dir_okay=False)
TOLERANCE = click.FloatRange(min=0)

MODELS = """\b
MODEL is one of:
  model.pt, model.pt2       a TorchScript or torch.export file
  net.py:Net                a module, class or function in a file of yours
  'pkg.module:make(n=4)'    the same in an installed module
  hf:NAME, or a folder      a transformers model

Give your own code its checkpoint with --weights, and an example with --input.
"""

model_argument = click.argument("model")
weights_option = click.option(
    "--weights",
    type=PATH,
    metavar="CHECKPOINT",
    help="A PyTorch checkpoint for the module that MODEL builds. All of it must fit.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as JSON."
)
plugin_option = click.option(
    "--plugin",
    "plugins",
    type=FILE,
    multiple=True,
    help="A Python file that adds operators. Repeatable.",
)
input_option = click.option(
    "--input",
    "specs",
    multiple=True,
    metavar="SPEC",
    help="One argument of the model: [NAME=]SHAPE[:DTYPE[:LOW..HIGH]], as in "
    "1x3x224x224 or ids=2,16:int64:0..1000, or a literal as in sr=16000. Repeatable. "
    "For a file, what is not given is inferred.",
)
inputs_option = click.option(
    "--inputs",
    type=FILE,
    help="Real inputs: .npz, .npy, .safetensors, or a torch.save of tensors.",
)
rtol_option = click.option(
    "--rtol", type=TOLERANCE, metavar="X", help="Allowed relative error."
)
atol_option = click.option(
    "--atol", type=TOLERANCE, metavar="X", help="Allowed absolute error."
)
CHECK_OPTIONS = [
    input_option,
    inputs_option,
    click.option(
        "--python",
        metavar="PATH",
        help="Run the package with this Python, which needs only Paddle.",
    ),
    click.option(
        "--device",
        default="cpu",
        metavar="NAME",
        help="Where Paddle runs: cpu (the default), gpu:0, ...",
    ),
    rtol_option,
    atol_option,
    click.option("--gradients", is_flag=True, help="Compare gradients too."),
    click.option(
        "--report",
        "page",
        type=click.Path(path_type=Path, dir_okay=False),
        help="Write an HTML report, with each layer's error.",
    ),
]


def check_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(CHECK_OPTIONS):
        command = option(command)
    return command


def named_size(text: str) -> tuple[str, int]:
    name, _, number = map(str.strip, text.partition("="))
    if not (name.isidentifier() and number.isdecimal()):
        raise ValueError(f"write NAME=N, as in num_labels=3, and not {text!r}")
    return name, int(number)


class InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return ["convert", "verify", "weights", "export", "inspect", "ops"]


@click.group(cls=InOrderOfUse, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="x2gen")
def main() -> None:
    """Turn a PyTorch model into readable, runnable PaddlePaddle source.

    \b
    Start with:  x2gen convert model.pt -o model_paddle

    Exit status: 0 done, 1 refused or mismatched, 2 wrong usage.
    """


@main.command(epilog=MODELS)
@model_argument
@click.option(
    "-o",
    "--output",
    type=PATH,
    required=True,
    metavar="DIR",
    help="The folder to write. Its name is the one that you import.",
)
@weights_option
@check_options
@click.option("--no-verify", is_flag=True, help="Only convert.")
@click.option(
    "--force",
    is_flag=True,
    help="Replace DIR even if it was edited, or the new package mismatches. "
    "Edited files are kept, as NAME.orig.",
)
@click.option(
    "--dtype",
    type=click.Choice(["float32"]),
    help="Turn a half-precision model into a float32 one.",
)
@plugin_option
@click.option(
    "--allow-missing",
    is_flag=True,
    help="Leave a function to fill in for each operator that does not convert.",
)
@json_option
def convert(
    model: str,
    output: Path,
    weights: Path | None,
    no_verify: bool,
    force: bool,
    dtype: str | None,
    plugins: tuple[Path, ...],
    allow_missing: bool,
    as_json: bool,
    **checks: Any,
) -> None:
    """Write MODEL as a Paddle package, and verify it."""

    def work(progress: Progress) -> Reply:
        given = Checks(**checks)
        with ExitStack() as stack:
            with importing(Path(model), output):
                wanted = None if no_verify else stack.enter_context(paddle_ahead(given))
                from x2gen.commands.converting import convert_file
                from x2gen.commands.models import opening
                from x2gen.conversion import Options

            options = Options(plugins, allow_missing, dtype)
            with opening(model, weights, given) as opened:
                return convert_file(opened, output, options, wanted, force, progress)

    run(work, as_json)


@main.command(epilog=MODELS)
@model_argument
@click.argument("package", metavar="DIR", type=PATH)
@weights_option
@check_options
@plugin_option
@json_option
def verify(
    model: str,
    package: Path,
    weights: Path | None,
    plugins: tuple[Path, ...],
    as_json: bool,
    **checks: Any,
) -> None:
    """Check that the package in DIR computes what MODEL computes."""

    def work(progress: Progress) -> Reply:
        with ExitStack() as stack:
            with importing(Path(model), package):
                wanted = stack.enter_context(paddle_ahead(Checks(**checks)))
                from x2gen.commands.models import opening
                from x2gen.commands.verifying import verify_package

            with opening(model, weights, wanted) as opened:
                return verify_package(opened, package, wanted, plugins, progress)

    run(work, as_json)


@main.command(epilog=MODELS)
@model_argument
@input_option
@inputs_option
@click.option("--ir", is_flag=True, help="Also print the optimized IR.")
@plugin_option
@json_option
def inspect(
    model: str, ir: bool, plugins: tuple[Path, ...], as_json: bool, **example: Any
) -> None:
    """Show MODEL's modules, methods and operators, and what is missing."""

    def work(progress: Progress) -> Reply:
        from x2gen.commands.inspection import inspect_file
        from x2gen.commands.models import opening

        with opening(model, None, Checks(**example)) as opened:
            return inspect_file(opened.source, ir, plugins, progress)

    run(work, as_json)


@main.command()
@click.argument("pattern", default="")
@json_option
def ops(pattern: str, as_json: bool) -> None:
    """List the operators that convert.

    PATTERN is a part of a name, or a name with wildcards such as 'max_pool*'.
    """

    def work(progress: Progress) -> Reply:
        from x2gen.commands.operators import list_operators

        return list_operators(pattern)

    run(work, as_json)


@main.command()
@click.argument("checkpoint", type=PATH)
@click.argument("package", metavar="DIR", type=PATH)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write this file, and leave the package's own weights as they are.",
)
@click.option(
    "--layout",
    type=click.Choice(["torch", "paddle"]),
    help="Whose keys and transposes CHECKPOINT has, where it fits both.",
)
@click.option(
    "--to-torch",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="OUT",
    help="The other way: write weights from Paddle as a checkpoint for PyTorch.",
)
@click.option(
    "--like",
    type=PATH,
    metavar="FILE",
    help="With --to-torch: a checkpoint of the original, which gives the keys.",
)
def weights(
    checkpoint: Path,
    package: Path,
    output: Path | None,
    layout: str | None,
    to_torch: Path | None,
    like: Path | None,
) -> None:
    """Move weights from PyTorch into a package, or back.

    CHECKPOINT replaces the weights of the package in DIR, whose code stays as it is.
    It is a state_dict, safetensors, .pdparams, TorchScript or .pt2 file, a set of
    shards, or a transformers folder.
    """
    if to_torch and (output or layout == "torch"):
        raise click.UsageError("--to-torch goes with neither -o nor --layout torch")
    if like and not to_torch:
        raise click.UsageError("--like needs --to-torch")

    def work(progress: Progress) -> Reply:
        from x2gen.commands.weights import carry_checkpoint, return_checkpoint

        if to_torch:
            return return_checkpoint(checkpoint, package, to_torch, like, progress)
        return carry_checkpoint(checkpoint, package, output, layout, progress)

    run(work)


@main.command()
@click.argument("package", metavar="DIR", type=PATH)
@click.option(
    "-o",
    "--output",
    "prefix",
    required=True,
    metavar="PREFIX",
    help="A path without its ending, such as deployed/model. The files are "
    "PREFIX.json and PREFIX.pdiparams, or PREFIX.onnx, or PREFIX.nb.",
)
@click.option(
    "--input",
    "specs",
    multiple=True,
    metavar="SPEC",
    help="[NAME=]SHAPE[:DTYPE[:LOW..HIGH]], where ? or a name is a free size, as in "
    "'?x3x224x224' or mask=B,P+T:int64, or a literal as in sr=16000. Once for each "
    "argument that the package does not know.",
)
@inputs_option
@click.option("--method", metavar="NAME", help="Export this method, not forward.")
@click.option("--weights", type=FILE, help="Other weights, as from the package's save.")
@click.option(
    "--size",
    "sizes",
    type=named_size,
    multiple=True,
    metavar="NAME=N",
    help="A size that those weights were made with, as in num_labels=3. Repeatable.",
)
@click.option(
    "--format",
    type=click.Choice(["inference", "onnx", "lite"]),
    help="Paddle Inference (the default), ONNX, or Paddle Lite for ARM phones.",
)
@click.option("--python", metavar="PATH", help="The Python with the format's tools.")
@rtol_option
@atol_option
@json_option
def export(as_json: bool, inputs: Path | None, **request: Any) -> None:
    """Make the package in DIR a static model, for serving.

    The result is run and compared with the package, and written only if they agree.
    """

    def work(progress: Progress) -> Reply:
        from x2gen.commands.exporting import export_package
        from x2gen.deploy.flow import Request

        return export_package(Request(**request), inputs, progress)

    run(work, as_json)


if __name__ == "__main__":
    main(prog_name="x2gen")
