"""Read the tensors, objects and plain data that a module holds."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import torch

from x2gen.errors import ConversionError
from x2gen.ir import dtypes
from x2gen.ir.program import EnumMember, Record
from x2gen.ir.weights import Weight
from x2gen.parser.quantised import read_packed
from x2gen.parser.queries import Query
from x2gen.parser.signatures import read_type


class WeightTable:
    """Gives tensors that view the same memory in the same way one `Weight`."""

    def __init__(self) -> None:
        self._by_storage: dict[int, dict[object, Weight]] = defaultdict(dict)
        self._alive: list[Any] = []  # a freed storage's address could be used again

    def read(self, tensor: Any, is_parameter: bool = False) -> Weight:
        dtype = dtypes.name_of(tensor.dtype)
        if tensor.layout != torch.strided or dtype not in dtypes.BY_CODE.values():
            kind = dtype if tensor.layout == torch.strided else tensor.layout
            raise ConversionError(f"the model holds a {kind} tensor: Paddle has none")
        views = self._by_storage[tensor.untyped_storage()._cdata]
        key = (tensor.storage_offset(), tensor.shape, tensor.stride(), dtype)
        if key not in views:
            self._alive.append(tensor)
            raw = tensor.detach()
            raw = raw.view(torch.int16) if dtype == "bfloat16" else raw
            views[key] = Weight(raw.numpy(force=True), dtype)
            for weight in views.values():
                weight.overlaps = len(views) > 1
        weight = views[key]
        weight.is_parameter |= is_parameter
        weight.trainable |= is_parameter and tensor.requires_grad
        return weight


# One step from a value to a part of it: kernel, attribute name or index, result type.
_Step = tuple[str, Any, Any]


class StateReader:
    """Reads attributes as plain data.

    torch hands an object or enum to Python only if the class is defined there too, so
    those are taken apart by small graphs that run inside TorchScript.
    """

    def __init__(self) -> None:
        self.weights = WeightTable()
        # The attributes that the code uses, by the name of the class that holds them.
        self.fields: dict[str, dict[str, Any]] = defaultdict(dict)
        self._records: dict[int, Record] = {}

    def attribute(self, module: Any, name: str, jit_type: Any) -> Any:
        if _is_opaque(jit_type):
            return self._take_apart(module, [("prim::GetAttr", name, jit_type)])
        return self.data(module.getattr(name), jit_type)

    def data(self, value: Any, jit_type: Any = None) -> Any:
        """`jit_type` restores named tuples, which reach Python as plain ones."""
        if isinstance(value, torch.Tensor):
            return self.weights.read(value)
        if isinstance(value, torch.ScriptObject):
            return read_packed(value) or value
        if isinstance(value, torch.device):
            return "cpu"
        while jit_type and jit_type.kind() == "OptionalType":
            jit_type = jit_type.getElementType()
        typed = jit_type and jit_type.kind() in ("ListType", "DictType", "TupleType")
        inner = jit_type.containedTypes() if typed else [None]
        if isinstance(value, list):
            return [self.data(item, inner[0]) for item in value]
        if isinstance(value, dict):
            return {key: self.data(item, inner[-1]) for key, item in value.items()}
        if isinstance(value, tuple):
            items = map(self.data, value, inner if typed else inner * len(value))
            return _tuple(list(items), jit_type) if typed else tuple(items)
        return value

    def _take_apart(self, module: Any, steps: list[_Step]) -> Any:
        jit_type = steps[-1][2]
        kind, inner = jit_type.kind(), jit_type.containedTypes()

        def run(kernel: str, result: Any) -> Any:
            return _run(module, [*steps, (kernel, None, result)])

        def part(kernel: str, key: Any, result: Any) -> Any:
            return self._take_apart(module, [*steps, (kernel, key, result)])

        if not _is_opaque(jit_type):
            return self.data(_run(module, steps), jit_type)
        if kind == "EnumType":
            name = run("prim::EnumName", torch._C.StringType.get())
            return EnumMember(jit_type.annotation_str, name)
        if kind == "ClassType":
            identity = run("prim::id", torch._C.IntType.get())
            if identity not in self._records:
                record = self._records[identity] = Record(read_type(jit_type), {})
                for name, field in self.fields[jit_type.annotation_str].items():
                    record.fields[name] = part("prim::GetAttr", name, field)
            return self._records[identity]
        if kind == "OptionalType":
            present = run("prim::id", torch._C.IntType.get())
            return part("prim::unchecked_cast", None, inner[0]) if present else None
        if kind == "TupleType":
            items = [part("prim::TupleIndex", *item) for item in enumerate(inner)]
            return _tuple(items, jit_type)
        if kind == "ListType":
            length = run("aten::len", torch._C.IntType.get())
            return [part("aten::__getitem__", i, inner[0]) for i in range(length)]
        if kind == "DictType":
            keys = run("aten::keys", torch._C.ListType(inner[0]))
            return {key: part("aten::__getitem__", key, inner[1]) for key in keys}
        raise ConversionError(f"cannot read the attribute {steps[0][1]}: {jit_type}")


def _tuple(items: list[Any], jit_type: Any) -> Any:
    type_ = read_type(jit_type)
    return Record(type_, dict(zip(type_.fields, items))) if type_.name else tuple(items)


def _is_opaque(jit_type: Any) -> bool:
    if jit_type.kind() in ("ClassType", "EnumType"):
        return not is_native_class(jit_type.annotation_str)
    return any(map(_is_opaque, jit_type.containedTypes()))


def is_native_class(name: str) -> bool:
    """Whether a class is written in C++, so that the file holds none of its code."""
    return name.startswith("__torch__.torch.classes.")


def _run(module: Any, steps: list[_Step]) -> Any:
    query = Query(module)
    (value,) = query.inputs
    for kernel, key, result in steps:
        if kernel == "prim::GetAttr":
            value = query.add(kernel, [value], result, key)
        else:
            keys = [] if key is None else [query.graph.insertConstant(key)]
            value = query.add(kernel, [value, *keys], result)
    return query.answer(value)
