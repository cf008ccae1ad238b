"""Run the commands in this process, which saves importing torch and Paddle again."""

import io
import json
import runpy
from contextlib import nullcontext, redirect_stderr
from unittest import mock

import safetensors.numpy
from click.testing import CliRunner

from x2gen.harness import package, process, wire
from x2gen.resources import resource

main = runpy.run_path(str(resource("cli.py")))["main"]


def _run_here(job, python, seconds):
    messages = []
    with redirect_stderr(io.StringIO()):
        wire.serve(job, messages.append)
    return process.Ended(job, messages)


def in_this_process():
    return mock.patch.object(package, "run_worker", _run_here)


def x2gen(*args, status=0, real_worker=False):
    with nullcontext() if real_worker else in_this_process():
        result = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert "Traceback" not in result.output
    assert "failed unexpectedly" not in result.output, result.output
    return result


def as_json(*args, **options):
    return json.loads(x2gen(*args, "--json", **options).stdout)


def converted(path, *flags, **options):
    """Convert into `package` beside the file. Returns what `--json` prints."""
    return as_json("convert", path, "-o", path.with_name("package"), *flags, **options)


def edit(file, old, new):
    """Replace the first `old`. Returns its line."""
    text = file.read_text(encoding="utf-8")
    assert old in text, text
    file.write_text(text.replace(old, new, 1), encoding="utf-8")
    return text[: text.index(old)].count("\n") + 1


def change_weight(package, key):
    """Of the first tensor whose Paddle key starts with `key`."""
    weights = safetensors.numpy.load_file(package / "model.safetensors")
    weights[next(k for k in weights if k.startswith(key))].flat[::7] += 0.25
    safetensors.numpy.save_file(weights, package / "model.safetensors")


def divergence(path, package, *flags):
    report = as_json("verify", path, package, *flags, status=1)
    assert report["verdict"] == "mismatched"
    return report["divergence"]


def contents(folder):
    files = (f for f in folder.rglob("*") if f.is_file() and f.suffix != ".pyc")
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
