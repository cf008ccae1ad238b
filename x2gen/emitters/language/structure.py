"""The prims that name something of the program. `references.py` writes them."""

from __future__ import annotations

import operator

from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules.effects import ACTS

pure.declare(
    """prim::If prim::Loop prim::CallFunction prim::CallMethod prim::CreateObject
    prim::GetAttr prim::TupleConstruct prim::isinstance prim::ModuleContainerIndex
    x2gen::items_from x2gen::no_grad x2gen::with""",
    plain=True,
)
pure.declare("prim::TupleIndex", plain=True, computes=operator.getitem)
declare(
    "prim::RaiseException prim::SetAttr prim::Enter prim::Exit",
    plain=True,
    effects=ACTS,
)
