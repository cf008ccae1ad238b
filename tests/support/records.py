"""Watch PyTorch run, and hold each operator's record against what it did."""

import itertools

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from x2gen.analysis import effects
from x2gen.emitters.registry import record_named
from x2gen.ir import dtypes, types
from x2gen.ir.graph import Const, Layer, Value, const, prim
from x2gen.ir.schema import REQUIRED
from x2gen.ir.types import Facts
from x2gen.parser.signatures import read_schema


class Watcher(TorchDispatchMode):
    """Under `inference_mode`, it sees an operator whole, and then its parts."""

    def __init__(self):
        super().__init__()
        self.checked, self.faults = set(), set()

    def run(self, function, *args, **kwargs):
        with torch.inference_mode(), self:
            return function(*args, **kwargs)

    def __torch_dispatch__(self, operator, classes, args=(), kwargs=None):
        kwargs = kwargs or {}
        schema = read_schema(str(operator._schema))
        result = operator(*args, **kwargs)
        if operator._schema.is_mutable or schema.plain:
            return result
        results = result if len(operator._schema.returns) > 1 else [result]
        names = (argument.name for argument in schema.arguments)
        given = dict(zip(names, args)) | kwargs
        if all(map(_is_supported, tree_leaves([given, results]))):
            self.check(schema, given, results)
        with self:
            operator.decompose(*args, **kwargs)
        return result

    def check(self, schema, given, results):
        record = record_named(schema.name)
        if not record.emitters:
            return
        layer = _layer(schema, given, results, True, True, True)
        for name in _shared(given, results):
            if layer.named[name] not in effects.aliased(layer):
                self.faults.add(f"{schema} may return {name}, and does not say so")
        if not record.result:
            return
        self.checked.add(schema.name)
        for knowledge in itertools.product((True, False), repeat=3):
            layer = _layer(schema, given, results, *knowledge)
            for facts, result in zip(record.result.facts(layer), results):
                for tensor in filter(torch.is_tensor, tree_leaves(result)):
                    if not _holds(facts, tensor):
                        shown = {k: _shown(v) for k, v in given.items()}
                        fault = f"{schema}{shown} gives {_shown(tensor)}, not {facts}"
                        self.faults.add(fault)


def _is_supported(value):
    if torch.is_tensor(value):
        return value.layout == torch.strided and _is_supported(value.dtype)
    return not isinstance(value, torch.dtype) or dtypes.name_of(value) in dtypes.CODES


def _shown(value):
    if isinstance(value, list | tuple):
        return [_shown(item) for item in value]
    return f"{value.dtype}{list(value.shape)}" if torch.is_tensor(value) else value


def _shared(given, results):
    def places(value):
        tensors = filter(torch.is_tensor, tree_leaves(value))
        return {t.untyped_storage().data_ptr() for t in tensors if t.numel()}

    # One tensor may be given for two arguments, of which only the first is declared.
    returned = places(results)
    for name, value in given.items():
        if returned & places(value):
            returned -= places(value)
            yield name


def _holds(facts, tensor):
    return (
        facts.dtype in (None, dtypes.name_of(tensor.dtype))
        and facts.rank in (None, tensor.ndim)
        and facts.min_rank <= tensor.ndim
    )


def _type(value):
    if isinstance(value, list | tuple):
        return types.list_of(_type(value[0]) if value else types.INT)
    return types.TENSOR if torch.is_tensor(value) else types.type_of(value)


def _layer(schema, given, results, knows_dtypes, knows_ranks, knows_constants):
    def operand(value):
        if torch.is_tensor(value):
            dtype = dtypes.name_of(value.dtype) if knows_dtypes else None
            rank = value.ndim if knows_ranks else None
            return Value(types.TENSOR, facts=Facts(dtype, rank))
        if isinstance(value, list | tuple) and any(map(torch.is_tensor, value)):
            items = [operand(item) for item in value]
            built = Value(types.list_of(types.TENSOR))
            prim("prim::ListConstruct", items, built, is_fixed=knows_constants)
            if len({item.facts for item in items}) == 1:
                built.facts = items[0].facts
            return built
        if isinstance(value, torch.dtype):
            value = dtypes.CODES[dtypes.name_of(value)]
        if isinstance(value, torch.device | torch.layout | torch.memory_format):
            value = None
        value = list(value) if isinstance(value, tuple) else value
        if knows_constants or value is None:
            return Const(value, _type(value))
        return Value(_type(value))

    args = [
        (
            operand(given[a.name])
            if a.name in given
            else const(None if a.default is REQUIRED else a.default)
        )
        for a in schema.arguments
    ]
    return Layer(schema, args, [Value(_type(result)) for result in results])
