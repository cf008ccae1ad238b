"""Results go to standard output; progress and errors go to standard error."""

from __future__ import annotations

import json
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import click

from x2gen.errors import ConversionError, UnsupportedError, UsageError, first_line

Progress = Callable[[str], None]
_CLEAR_LINE = "\r\x1b[K"


@dataclass
class Reply:
    """What a command found, for people and for programs."""

    text: str
    data: Any
    failed: bool = False


def run(work: Callable[[Progress], Reply], as_json: bool = False) -> None:
    """Do a command's work, print its result, and exit with the right status."""
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # its deprecation notices
    try:
        with _progress() as progress, _output_kept_clean(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = work(progress)
    except UsageError as error:
        context = click.get_current_context()
        raise click.UsageError(printable(str(error)), context) from None
    except Exception as error:
        message = describe_failure(error)
        if as_json:
            found = error.problems if isinstance(error, UnsupportedError) else []
            _print_json({"error": message, "problems": list(map(asdict, found))})
        raise click.ClickException(printable(message)) from None
    if as_json:
        _print_json(result.data)
    else:
        click.echo(printable(result.text))
    if result.failed:
        sys.exit(1)


def printable(text: str) -> str:
    """A model's names and strings must not steer the terminal, or fail to encode."""
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def _print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=1))


def describe_failure(error: Exception) -> str:
    if os.environ.get("X2GEN_DEBUG"):
        raise error
    if isinstance(error, ConversionError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory: free some, or use a larger machine"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = first_line(error)
    return (
        f"x2gen failed unexpectedly ({type(error).__name__} at "
        f"{Path(frame.filename).name}:{frame.lineno}: {cause}). Please report this "
        "bug, with the output of a run that has X2GEN_DEBUG=1 set."
    )


@contextmanager
def _progress() -> Iterator[Progress]:
    """One line that is overwritten, and only on a terminal."""

    def show(text: str) -> None:
        if sys.stderr.isatty():
            click.echo(_CLEAR_LINE + text, err=True, nl=False)

    show("starting...")
    try:
        yield lambda stage: show(f"{stage}...")
    finally:
        show("")


@contextmanager
def _output_kept_clean() -> Iterator[None]:
    """Models and plugins may print, from Python or from C++. That is no result."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
