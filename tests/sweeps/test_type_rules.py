"""Each operator's type rule and aliases, against PyTorch on the samples of its own tests.

A rule is asked with and without knowing dtypes, ranks and constants.
"""

import contextlib
from itertools import islice

import pytest
import torch
import torchvision  # noqa: F401  (registers its operators)
from support.records import Watcher
from torch.testing._internal.common_methods_invocations import op_db

import x2gen.optimizer.pipeline  # noqa: F401  (registers every record)
from x2gen.emitters.registry import current

pytestmark = pytest.mark.filterwarnings("ignore")

DTYPES = "float32 float64 float16 int64 int32 uint8 bool complex64".split()
SAMPLES, FIRST_SAMPLES, QUICK_STEP = 8, 40, 15


def watched(info):
    watcher = Watcher()
    for dtype in (getattr(torch, name) for name in DTYPES):
        if dtype not in info.supported_dtypes("cpu"):
            continue
        samples = list(islice(info.sample_inputs("cpu", dtype), FIRST_SAMPLES))
        for sample in samples[:: len(samples) // SAMPLES + 1]:
            for function in (info.op, *(alias.op for alias in info.aliases)):
                calls = [sample.args, *with_another_dtype(sample.args)]
                for args in calls:
                    # PyTorch rejects many of the mixtures.
                    with contextlib.suppress(RuntimeError, NotImplementedError):
                        watcher.run(function, sample.input, *args, **sample.kwargs)
    return watcher


def with_another_dtype(args):
    """The samples seldom mix dtypes."""
    if args and torch.is_tensor(args[0]) and args[0].dtype == torch.float32:
        yield (args[0].double(), *args[1:])


def cases():
    for index, info in enumerate(op_db):
        marks = [pytest.mark.sweep] if index % QUICK_STEP else []
        if not info.name.startswith("jiterator"):  # these run only on a GPU
            yield pytest.param(info, id=info.full_name, marks=marks)


@pytest.mark.parametrize("info", list(cases()))
def test_record(info):
    assert sorted(watched(info).faults)[:5] == []


def test_a_wrong_rule_is_caught():
    from x2gen.emitters.registry import declare, extended
    from x2gen.emitters.rules.results import LIKE_INPUT

    with extended():
        declare("sin", result=LIKE_INPUT)
        (watcher := Watcher()).run(torch.sin, torch.arange(3))
    assert any("gives torch.float32" in fault for fault in watcher.faults)


def gives_new_tensors(name):
    schemas = torch._C._jit_get_schemas_for_operator(name)
    returned = (r for s in schemas if not s.is_mutable for r in s.returns)
    return any(
        "Tensor" in str(r.type) and r.type.kind() != "DictType" for r in returned
    )


def test_every_tensor_operator_has_a_type_rule():
    lacking = [
        name
        for (name, is_plain), record in current().operators.items()
        if record.emitters and not (is_plain or record.result)
        if gives_new_tensors(name)
    ]
    assert " ".join(lacking) == ""
