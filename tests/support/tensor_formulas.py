"""Compare many one-line TorchScript formulas with PyTorch in a single conversion."""

import math

import paddle
import torch

from support.conversions import assert_same, convert_file, save, to_paddle
from x2gen.ir.dtypes import CODES, name_of

DTYPES = (torch.float32, torch.float64, torch.int64, torch.int32, torch.bool)
FLOATS = [
    -math.inf,
    -30,
    -3,
    -2.5,
    -1,
    -0.3,
    0,
    0.1,
    0.5,
    1,
    2,
    7.25,
    math.inf,
    math.nan,
]
INTEGERS = [-7, -3, -1, 0, 1, 2, 5]


def values(dtype):
    return torch.tensor(FLOATS if dtype.is_floating_point else INTEGERS).to(dtype)


def layouts(dtype):
    """Plain, transposed and sliced, 0-dim and empty."""
    x = values(dtype)
    return [x, x.repeat(3, 1).t()[1:], x[4].clone(), x.new_zeros(0, 2)]


def pairings(first, second):
    """Every value with every other, and with 0-dim and empty tensors on each side."""
    a, b = values(first), values(second)
    pairs = [(a[:, None], b), (a, b[-2]), (a[1], b), (a[1], b[-2]), (a[:0, None], b)]
    return [(a.clone(), b.clone()) for a, b in pairs]


def split(text):
    """A formula ends at `;` or with its line."""
    return [f.strip() for f in text.replace("\n", ";").split(";") if f.strip()]


def methods(bodies, parameters):
    """Convert a module with the methods `f0`, `f1` and so on."""

    class Formulas(torch.jit.ScriptModule):
        def __init__(self):
            super().__init__()
            for index, body in enumerate(bodies):
                self.define(f"def f{index}(self, {parameters}):\n {body}\n")

    return convert_file(save(Formulas()))


def check_formulas(text, calls, parameters="a", prologue="", tolerance=1e-5):
    """Each formula, on each call that PyTorch accepts."""
    formulas = split(text)
    converted = methods([f"{prologue}return {f}" for f in formulas], parameters)
    failures, compared = {}, set()
    for args in calls:
        ours = to_paddle(args)
        for index, formula in enumerate(formulas):
            try:
                with torch.jit.optimized_execution(False):
                    want = getattr(converted.reference, f"f{index}")(*args)
            except (RuntimeError, torch.jit.Error):
                continue
            compared.add(formula)
            try:
                with paddle.no_grad():
                    got = getattr(converted.model, f"f{index}")(*ours)
                assert_same(got, want, tolerance)
            except Exception as error:
                shown = [(getattr(a, "dtype", a), getattr(a, "ndim", "")) for a in args]
                failures.setdefault(formula, f"{formula} on {shown}: {error}")
    assert not failures, "\n".join(failures.values())
    return set(formulas) - compared


def check_all(text, calls, parameters="a", **options):
    """As `check_formulas`, and PyTorch must accept each formula at least once."""
    assert not check_formulas(text, calls, parameters, **options)


def check_known(text, calls, parameters="a"):
    """The same after casts that tell the converter each dtype, and who has axes."""
    prologue = ""
    for name, arg in zip(parameters.split(", "), calls[0]):
        prologue += f"{name} = {name}.to({CODES[name_of(arg.dtype)]}).unsqueeze(0)\n "
    untried = check_formulas(text, calls, parameters, prologue)
    assert len(untried) < len(split(text))


def code_of(body, parameters="a"):
    """The last line of the method that is generated for `body`."""
    return methods([body], parameters).code.strip().splitlines()[-1].strip()
