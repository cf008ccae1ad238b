"""Convert, run in Paddle, and compare with what the saved file does in PyTorch."""

import contextlib
import copy
import enum
import importlib.util
import itertools
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import paddle
import torch

from x2gen import conversion
from x2gen.ir.source import Source

TOLERANCES = {"float16": 1e-2, "bfloat16": 4e-2, "float64": 1e-7, "complex128": 1e-7}
_numbers = itertools.count()
_scratch = tempfile.TemporaryDirectory(prefix="x2gen-tests-")


@dataclass
class Method:
    """A call of another method than `forward`."""

    name: str
    args: tuple = ()


@dataclass
class Converted:
    path: Path
    folder: Path
    reference: torch.nn.Module
    model: paddle.nn.Layer

    @property
    def code(self):
        return (self.folder / "model.py").read_text(encoding="utf-8")

    @property
    def literal_code(self):
        """With its default in place of each size that is an argument."""
        code = self.code
        for name, default in re.findall(r"(\w+): int = (\d+)", code):
            code = re.sub(rf"(?<![.\w]){name}\b(?![=:])", default, code)
        return re.sub(r"(?<=\()\n +|,?\n +(?=\))", "", code).replace(
            ",\n" + " " * 12, ", "
        )

    def check(self, *calls, tolerance=1e-4, may_raise=False):
        for call in calls:
            call = call if isinstance(call, Method) else Method("__call__", call)
            self._check(call, tolerance, may_raise)
        return self

    def _check(self, call, tolerance, may_raise):
        theirs, ours = copy.deepcopy(call.args), to_paddle(call.args)
        try:
            with torch.no_grad(), as_its_users_run(self.reference):
                want = getattr(self.reference, call.name)(*theirs)
        except (RuntimeError, IndexError, torch.jit.Error):
            if not may_raise:
                raise
            assert _raises(getattr(self.model, call.name), ours), "PyTorch raises"
            return
        with paddle.no_grad():
            got = getattr(self.model, call.name)(*ours)
        assert_same(got, want, tolerance)
        for index, (after, expected) in enumerate(zip(ours, theirs)):
            if isinstance(expected, torch.Tensor):
                assert_same(after, expected, tolerance, f"argument {index} afterwards")


def as_its_users_run(reference):
    """A trace needs the executor's passes, which have faults around a script's writes."""
    if not isinstance(reference, torch.jit.ScriptModule):
        return contextlib.nullcontext()
    methods = (reference._c._get_method(n) for n in reference._c._method_names())
    nodes = (node for method in methods for node in method.inlined_graph.nodes())
    is_traced = any(Source(node.sourceRange()).is_traced for node in nodes)
    return torch.jit.optimized_execution(is_traced)


def _raises(function, args):
    try:
        function(*args)
    except (NameError, AttributeError):
        raise
    except Exception:
        return True
    return False


def new_folder():
    return Path(tempfile.mkdtemp(dir=_scratch.name))


def save(source, example=None):
    """Scripted, or traced on `example`. Returns the file."""
    if example is not None:
        example = copy.deepcopy(example)
        source = torch.jit.trace(source, example, strict=False, check_trace=False)
    elif not isinstance(source, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        source = torch.jit.script(source)
    path = new_folder() / "model.pt"
    source.save(str(path))
    return path


def import_file(path):
    name = f"imported{next(_numbers)}"
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def import_package(folder):
    return import_file(folder / "__init__.py")


def convert_file(path, **options):
    folder = new_folder()
    conversion.write(path, folder, conversion.Options(**options), checked=True)
    return Converted(path, folder, torch.jit.load(path), import_package(folder).load())


def scripted(source, *calls, **options):
    """Script `source`, convert it, and compare on each tuple of arguments."""
    return convert_file(save(source)).check(*calls, **options)


def traced(source, *calls, **options):
    """The same for a trace, which is made on the first call."""
    return convert_file(save(source, calls[0])).check(*calls, **options)


def from_text(text, name="f"):
    """A TorchScript function from source text."""
    return getattr(torch.jit.CompilationUnit(f"{text}\n"), name)


def from_python(text, name="f"):
    """A Python function from source text, for all that only `torch.jit.script` reads."""
    path = new_folder() / "source.py"
    imports = (
        "import cmath, math, torch\nfrom torch import Tensor\nfrom typing import *\n"
    )
    path.write_text(imports + text, encoding="utf-8")
    return getattr(import_file(path), name)


def to_paddle(value):
    """Tensors keep their strides, so a transposed input stays one."""
    if isinstance(value, dict):
        return {key: to_paddle(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(to_paddle, value))
    if not isinstance(value, torch.Tensor):
        return value
    if value.dtype == torch.bfloat16:
        return to_paddle(value.float()).astype("bfloat16")
    if value.is_contiguous() or 0 in value.stride():
        return paddle.to_tensor(value.numpy(force=True).copy())
    extent = 1 + sum((n - 1) * s for n, s in zip(value.shape, value.stride()))
    memory = to_paddle(value.as_strided([extent], [1]))
    return paddle.as_strided(memory, list(value.shape), list(value.stride()))


def assert_same(got, want, tolerance=1e-4, at="result"):
    if isinstance(want, torch.Tensor):
        assert isinstance(got, paddle.Tensor), f"{at}: {type(got)}"
        _assert_same_tensor(got, want, tolerance, at)
    elif isinstance(want, dict):
        assert list(got) == list(want), at
        for key in want:
            assert_same(got[key], want[key], tolerance, f"{at}[{key!r}]")
    elif isinstance(want, list | tuple):
        assert isinstance(
            got, list if isinstance(want, list) else tuple
        ), f"{at}: {got}"
        assert len(got) == len(want), f"{at}: {got}, expected {want}"
        for index, pair in enumerate(zip(got, want)):
            assert_same(*pair, tolerance, f"{at}[{index}]")
    elif isinstance(want, enum.Enum):
        assert got.name == want.name, at
    else:
        assert type(got) is type(want), f"{at}: {got!r}, expected {want!r}"
        if isinstance(want, float | complex):
            np.testing.assert_allclose(
                got, want, tolerance, tolerance / 100, err_msg=at
            )
        else:
            assert got == want, f"{at}: {got!r}, expected {want!r}"


def _assert_same_tensor(got, want, tolerance, at):
    dtype = str(want.dtype).removeprefix("torch.")
    described = str(got.dtype).removeprefix("paddle."), list(got.shape)
    assert described == (
        dtype,
        list(want.shape),
    ), f"{at}: {described}, not {dtype} {want.shape}"
    if dtype == "bfloat16":
        got, want = got.astype("float32"), want.float()
    got, want = got.numpy(), want.numpy(force=True)
    if want.dtype.kind in "fc":
        tolerance *= TOLERANCES.get(dtype, 1e-4) / 1e-4
        scale = np.abs(want[np.isfinite(want)]).max(initial=1e-2)
        np.testing.assert_allclose(got, want, tolerance, tolerance * scale, err_msg=at)
    else:
        np.testing.assert_array_equal(got, want, err_msg=at)
