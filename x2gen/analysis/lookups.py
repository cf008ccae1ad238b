"""Tell a dict's constant keys apart: what each `d["key"]` can be, where that is plain."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from x2gen.analysis import effects
from x2gen.ir.graph import Block, Const, Exit, Function, Layer, Operand, Value, producer
from x2gen.ir.schema import kernels

_BUILD, _STORE, _LOOKUP = "prim::DictConstruct", "aten::_set_item", "aten::__getitem__"
_KEEP_IT_PRIVATE = kernels("_set_item __getitem__ __contains__ len keys")
SOME_KEY = ...  # one that is known only at run time


def constant_key(key: Operand) -> Hashable:
    is_known = isinstance(key, Const) and isinstance(key.value, int | str)
    return key.value if is_known else SOME_KEY  # type: ignore[union-attr]


def key_of(layer: Layer) -> Hashable:
    """The key of a plain lookup in a dict, or of a plain store."""
    is_keyed = layer.kernel in (_LOOKUP, _STORE) and layer.args[0].type.kind == "dict"
    return constant_key(layer.args[1]) if is_keyed else SOME_KEY


def looked_up(function: Function) -> dict[Layer, list[Operand]]:
    """The lookups that can only give one of some operands of this function."""
    found: dict[Layer, list[Operand]] = {}
    private: dict[Operand, dict[Hashable, list[Operand]] | None] = {}
    for block in function.body.blocks():
        latest: dict[Hashable, dict[Operand, Operand]] = {}  # by key, and then by dict
        for layer in block.layers:
            if layer.kernel == _LOOKUP and layer.args[0].type.kind == "dict":
                holder, key = layer.args[0], constant_key(layer.args[1])
                if holder not in private:
                    private[holder] = _all_stored(holder)
                if holder in latest.get(key, ()):
                    found[layer] = [latest[key][holder]]
                elif key is not SOME_KEY and (stored := private[holder]):
                    found[layer] = stored[key] + stored[SOME_KEY]
            elif stores := list(_stores(layer)):
                for holder, key, item in stores:
                    if key is SOME_KEY:
                        latest.clear()
                    else:  # any other dict may be the same one
                        latest[key] = {holder: item}
            elif effects.has_effect(layer) and not _only_writes_tensors(layer):
                latest.clear()
    return found


def _stores(layer: Layer) -> Iterator[tuple[Operand, Hashable, Operand]]:
    if layer.kernel == _BUILD:
        for key, item in zip(layer.args[::2], layer.args[1::2]):
            yield layer.output, constant_key(key), item
    elif layer.kernel == _STORE and layer.args[0].type.kind == "dict":
        yield layer.args[0], constant_key(layer.args[1]), layer.args[2]


def _only_writes_tensors(layer: Layer) -> bool:
    return not (
        layer.blocks or layer.callees or effects.effects_of(layer).acts
    ) and all(target.type.kind == "tensor" for target in effects.written(layer))


def _all_stored(holder: Operand) -> dict[Hashable, list[Operand]] | None:
    """By key, if the dict is built here and has no other name before it is returned."""
    if not (built := producer(holder, _BUILD)) or not isinstance(holder, Value):
        return None
    stored = defaultdict(list)
    for user in (built, *holder.uses):
        if isinstance(user, Block):
            if user.exit is not Exit.RETURN:
                return None
        elif (
            user is built or user.kernel in _KEEP_IT_PRIVATE and user.args[0] is holder
        ):
            for _, key, item in _stores(user):
                stored[key].append(item)
        else:
            return None
    return stored
