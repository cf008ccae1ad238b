"""Hand out identifiers that are valid and not yet taken."""

from __future__ import annotations

import builtins
import keyword
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

# What generated modules import, by the name that they use.
IMPORTS = {
    "builtins": "import builtins",
    "cmath": "import cmath",
    "copy": "import copy",
    "enum": "import enum",
    "functools": "import functools",
    "itertools": "import itertools",
    "json": "import json",
    "math": "import math",
    "operator": "import operator",
    "string": "import string",
    "warnings": "import warnings",
    "Callable": "from collections.abc import Callable",
    "Iterator": "from collections.abc import Iterator",
    "Sequence": "from collections.abc import Sequence",
    "Path": "from pathlib import Path",
    "Any": "from typing import Any",
    "NamedTuple": "from typing import NamedTuple",
    "np": "import numpy as np",
    "paddle": "import paddle",
    "F": "import paddle.nn.functional as F",
    "Tensor": "from paddle import Tensor",
    "nn": "from paddle import nn",
    "ops": "from . import _ops as ops",
    "GeneratingLayer": "from .generation import GeneratingLayer",
}
BUILTINS = frozenset(dir(builtins))
# A child or weight with one of these names would be hidden by Layer's own attribute.
LAYER_NAMES = frozenset("""
    _apply _buffers _build_once _built _cast_to_low_precision _customized_attrs _dtype
    _dygraph_call_func _forward_post_hooks _forward_post_hooks_always_called
    _forward_post_hooks_with_kwargs_flag _forward_pre_hooks
    _forward_pre_hooks_with_kwargs_flag _full_name _get_abs_idx _get_abs_string_index
    _get_name _helper _init_in_dynamic_mode _loaddict_holder _modules
    _non_persistable_buffer_names_set _non_persistent_buffers_set
    _obtain_parameters_buffers _op_recorder _original_funcs _parameters _set_op_attrs
    _startup_program _state_dict_hooks _state_dict_impl _sub_layers _to_impl _transform
    add_module add_parameter add_sublayer append apply astype backward bfloat16 buffers
    children clear_gradients cpu create_parameter create_tensor create_variable cuda
    double eval extend extra_repr float float16 forward full full_name get_buffer
    get_extra_state get_parameter get_sublayer get_submodule half insert load_dict
    load_state_dict modules named_buffers named_children named_modules named_parameters
    named_sublayers parameters pop register_buffer register_forward_hook
    register_forward_post_hook register_forward_pre_hook register_module
    register_parameter register_state_dict_hook requires_grad_ set_dict set_state_dict
    set_sublayer set_submodule sharded_state_dict state_dict sublayers to
    to_static_state_dict train training type xpu zero_grad
    """.split())


@lru_cache(4096)
def identifier(text: str, prefix: str = "value") -> str:
    """The nearest valid name. Python reads names in NFKC form, and mangles `__x`."""
    text = unicodedata.normalize("NFKC", text)
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in text)
    if not (name.startswith("__") and name.endswith("__")):
        name = re.sub("^__+", "_", name)
    if not name.strip("_"):
        return prefix
    name = name if name.isidentifier() else f"{prefix}_{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


class Namespace:
    def __init__(self, reserved: Iterable[str] = (), separator: str = "_") -> None:
        self.reserved = frozenset(reserved)
        self.separator = separator
        self.taken: set[str] = set()
        self._counts: dict[str, int] = {}

    def take(self, wanted: str, prefix: str = "value") -> str:
        stem = name = identifier(wanted, prefix)
        name = f"{name}_" if name in self.reserved else name
        while name in self.taken or name in self.reserved:
            self._counts[stem] = self._counts.get(stem, 1) + 1
            separator = "_" if stem[-1].isdigit() else self.separator
            name = f"{stem}{separator}{self._counts[stem]}"
        self.taken.add(name)
        return name
