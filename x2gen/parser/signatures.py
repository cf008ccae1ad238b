"""torch's types and operator schemas as IR."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

import torch

from x2gen.ir import types
from x2gen.ir.schema import REQUIRED, Argument, Schema, kernels
from x2gen.ir.types import Type

_MANGLING = re.compile(r"^__torch__\.|___torch_mangle_\d+\.")
_PLAIN = {
    "TensorType": types.TENSOR,
    "IntType": types.INT,
    "SymIntType": types.INT,
    "FloatType": types.FLOAT,
    "BoolType": types.BOOL,
    "SymBoolType": types.BOOL,
    "ComplexType": types.COMPLEX,
    "NumberType": types.NUMBER,
    "StringType": types.STR,
    "NoneType": types.NONE,
    "DeviceObjType": types.DEVICE,
    "ScalarTypeType": types.DTYPE,
    "AnyListType": Type("list"),
    "AnyTupleType": Type("tuple"),
    "LayoutType": types.INT,
    "MemoryFormatType": types.INT,
}
# These have overloads for lists of tensors, which work as on any list.
_ON_LISTS = kernels("remove index count eq ne sort sorted")
# These mark the tensor object, and leave its memory alone.
_MARKS = kernels("requires_grad_ retain_grad")
_CONTAINERS = {"ListType": "list", "DictType": "dict", "UnionType": "union"}


def unmangled(qualified_name: str) -> str:
    return _MANGLING.sub("", qualified_name)


def read_type(jit_type: Any) -> Type:
    """Objects and enums keep their mangled name, which is what tells them apart."""
    kind = jit_type.kind()
    if kind in _PLAIN:
        return _PLAIN[kind]
    if kind == "ClassType":
        return Type("object", name=jit_type.annotation_str)
    if kind == "EnumType":
        return Type("enum", name=jit_type.annotation_str)
    args = tuple(map(read_type, jit_type.containedTypes()))
    if kind == "OptionalType":
        return Type("union", (args[0], types.NONE))
    if kind == "TupleType":
        name = jit_type.annotation_str
        if name.startswith("Tuple["):
            return Type("tuple", args)
        return Type("tuple", args, name, _field_names(jit_type.str()))
    if kind in ("FutureType", "AwaitType"):
        return args[0]  # forks run where they start, so a future is its value
    return Type(_CONTAINERS[kind], args) if kind in _CONTAINERS else types.ANY


def _field_names(text: str) -> tuple[str, ...]:
    """Read `NamedTuple(low : Tensor, high : Tensor)`, which may nest."""
    inner, nested = text.partition("(")[2][:-1], 1
    while nested:
        inner, nested = re.subn(r"\([^()]*\)", "", inner)
    return tuple(re.findall(r"(\w+) : ", inner))


@cache
def read_schema(text: str) -> Schema:
    schema = torch._C.parse_schema(text)
    returned = [r.alias_info for r in schema.returns if r.alias_info]
    arguments = tuple(
        Argument(
            argument.name,
            read_type(argument.real_type),
            argument.default_value if argument.has_default_value() else REQUIRED,
            written=argument.is_write and schema.name not in _MARKS,
            aliased=bool(argument.alias_info and returned),
            is_out=argument.is_out,
        )
        for argument in schema.arguments
    )
    kinds = [read_type(item.type) for item in (*schema.arguments, *schema.returns)]
    plain = not any(types.TENSOR in kind.walk() for kind in kinds)
    plain |= schema.name in _ON_LISTS and kinds[0].kind == "list"
    return Schema(
        schema.name, schema.overload_name, arguments, plain, _is_random(schema)
    )


def _is_random(schema: Any) -> bool:
    found = torch._C._get_operation_overload(schema.name, schema.overload_name)
    return bool(found) and torch.Tag.nondeterministic_seeded in found[2]
