"""Every layer in PyTorch's ModuleInfo table, as a child of a scripted and a traced model.

Each sample is called twice: on the model's own input, of which the converter knows
nothing, and after steps that tell it the dtype and the rank. Only then do some layers
become Paddle's own. Results, gradients and running statistics are compared.
"""

import copy
import inspect

import pytest
import torch
from support.conversions import convert_file, save
from support.gradients import same_backward, same_weights
from torch import nn
from torch.testing._internal.common_modules import module_db
from torch.utils import _pytree as pytree

from x2gen.ir.dtypes import CODES

QUICK = """
    AdaptiveAvgPool2d AvgPool2d BatchNorm2d Conv1d ConvTranspose2d CrossEntropyLoss
    Embedding GroupNorm GRU InstanceNorm1d LayerNorm Linear LPPool1d MaxPool2d PReLU
    ReflectionPad2d
    """.split()
QUICK_SAMPLES, SAMPLES = 2, 8
# By layer, or by layer and way of saving.
EXPECTED_FAILURES = {}
UNSAVABLE = RuntimeError, OSError, torch.jit.frontend.FrontendError


def samples_of(info, count, training):
    """Modules with their positional arguments, spread evenly over the table's."""
    found = info.module_inputs_func(info, "cpu", torch.float32, False, training)
    found = [sample for sample in found if sample.forward_input is not None]
    for sample in found[:: -(-len(found) // count)]:
        made, given = sample.constructor_input, sample.forward_input
        module = info.module_cls(*made.args, **made.kwargs).float().train(training)
        call = inspect.signature(module.forward).bind(*given.args, **given.kwargs)
        call.apply_defaults()
        with torch.no_grad():
            module(*copy.deepcopy(call.args))  # gives a lazy module its weights
            for tensor in module.state_dict().values():
                tensor += (torch.rand(tensor.shape) / 4).to(tensor.dtype)
        yield module, call.args


class Caller:
    """The text of a `forward` that takes every tensor and calls every module."""

    def __init__(self, samples):
        self.modules, self.tensors, calls = {}, [], []
        for module, args in samples:
            for tells in (False, True):
                name = f"layer{len(self.modules)}"
                self.modules[name] = copy.deepcopy(module)
                spelled = [self.spell(arg, tells) for arg in args]
                if "Loss" in type(module).__name__ and torch.is_tensor(args[1]):
                    spelled[
                        1
                    ] += ".detach()"  # PyTorch fails on some targets' gradients
                calls.append(f"self.{name}({', '.join(spelled)})")
        names = ", ".join(f"x{n}" for n in range(len(self.tensors)))
        self.text = f"def forward(self, {names}):\n    return {', '.join(calls)}\n"

    def spell(self, value, tells):
        if isinstance(value, tuple):
            return f"({''.join(self.spell(item, tells) + ', ' for item in value)})"
        if not isinstance(value, torch.Tensor):
            return repr(value)
        name = f"x{len(self.tensors)}"
        self.tensors.append(value.detach())
        if not (tells and value.ndim):
            return name
        code = CODES[str(value.dtype).removeprefix("torch.")]
        return f"torch.ops.aten.to({name}, {code}).permute({[*range(value.ndim)]})"

    def scripted(self):
        class Layers(torch.jit.ScriptModule):
            def __init__(inner):
                super().__init__()
                for name, module in self.modules.items():
                    inner.add_module(name, module)
                inner.define(self.text)

        return save(Layers())

    def traced(self):
        scope = {"torch": torch}
        exec(self.text, scope)

        class Layers(nn.ModuleDict):
            def forward(self, *tensors):
                results = pytree.tree_leaves(scope["forward"](self, *tensors))
                return tuple(x for x in results if x is not None)

        return save(Layers(self.modules), tuple(self.tensors))


def can_be_saved(sample, way):
    try:
        getattr(Caller([sample]), way)()
    except UNSAVABLE:
        return False
    return True


def check(info, way, training, count):
    samples = list(samples_of(info, count, training))
    try:
        path = getattr(caller := Caller(samples), way)()
    except UNSAVABLE:
        samples = [sample for sample in samples if can_be_saved(sample, way)]
        if not samples:
            pytest.skip("PyTorch cannot save it this way")
        path = getattr(caller := Caller(samples), way)()
    converted = convert_file(path)
    converted.check(tuple(caller.tensors))
    same_backward(converted, *caller.tensors)
    same_weights(converted, converted.reference)


def cases(only=None, marks=()):
    for info in module_db:
        name = info.module_cls.__name__
        for way in ("scripted", "traced"):
            for training in (False, True)[: 1 + info.train_and_eval_differ]:
                if only is None or (name in only and not training):
                    reason = EXPECTED_FAILURES.get(
                        (name, way), EXPECTED_FAILURES.get(name)
                    )
                    fails = [pytest.mark.xfail(reason=reason, strict=True)] * bool(
                        reason
                    )
                    label = f"{name}-{way}-{'train' if training else 'eval'}"
                    yield pytest.param(info, way, training, id=label, marks=fails)


@pytest.mark.parametrize(("info", "way", "training"), list(cases(QUICK)))
def test_common_layers(info, way, training):
    check(info, way, training, QUICK_SAMPLES)


@pytest.mark.sweep
@pytest.mark.parametrize(("info", "way", "training"), list(cases()))
def test_every_layer(info, way, training):
    check(info, way, training, SAMPLES)
