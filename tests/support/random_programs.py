"""Random typed TorchScript programs: control flow, containers, views and writes.

Every value stays a small multiple of 1/2, so both frameworks compute exactly and take
the same branches. Indices are always in range, and the right side of a write never
overlaps its target, since PyTorch's own result is not defined then.
"""

import re

import torch
from hypothesis import strategies as st

# A variable's letter gives its type and shape.
KINDS = {
    "n": "int",
    "f": "float",
    "c": "bool",
    "m": "Tensor",  # float32, 3 by 4
    "v": "Tensor",  # float32, 4
    "k": "Tensor",  # int64, 4
    "l": "List[int]",  # never empty
    "t": "List[Tensor]",  # of `v`, never empty
    "d": "Dict[str, Tensor]",  # of `v`, always with the key "a"
    "o": "Optional[Tensor]",  # of `v`
}
ARGUMENTS = ("m0", "m1", "v0", "k0", "n0", "n1", "f0", "c0", "l0", "o0")
# `{x}` is any expression of kind x, `{X}` a variable, `{new_x}` a fresh tensor.
EXPRESSIONS = {
    "n": """({n} + {n}) ; ({n} - {n}) ; ({n} * {n} % 7) ; ({n} // 2) ; ({n} % 3) ; (-{n})
        ; min({n}, {n}) ; abs({n}) ; len({L}) ; len({T}) ; {L}[{n} % 1] ; {L}[-1]
        ; sum({L}) ; int({f}) ; int({k}.sum()) ; {m}.size(1) ; ({n} if {c} else {n})
        ; count({L}, {n}) ; len({D})""",
    "f": """({f} + {n}) ; ({f} - {f}) ; float({n}) ; ({n} / 2) ; float({v}.max())
        ; float({m}[1, 2]) ; max({f}, {f}) ; ({f} if {c} else {f})""",
    "c": """({n} < {n}) ; ({n} == {n}) ; ({f} >= {f}) ; ({c} and {c}) ; ({c} or {c})
        ; (not {c}) ; bool({v}.sum() > {f}) ; bool(({m} > 1).any()) ; ({n} in {L})
        ; ({O} is None) ; ("b" in {D}) ; ({n} % 2 == 0)""",
    "m": """{new_m} ; {new_m} ; {M}.contiguous() ; {M}.t().t() ; {M}.view(3, 4)
        ; {M}[:, :] ; {M}.detach() ; {M}.float() ; ({m} if {c} else {m})""",
    "v": """{new_v} ; {new_v} ; {M}[{n} % 3] ; {m}[-1] ; {M}.t()[:, 1] ; {M}.unbind(0)[1]
        ; {M}.view(-1)[2:6] ; {M}.view(-1)[::3] ; {M}.chunk(3)[2].squeeze(0) ; {T}[0]
        ; {T}[-1] ; {D}["a"] ; {D}.get("b", {v}) ; {V}.view(2, 2).view(4) ; bump({v}, {n})
        ; ({v} if {c} else {v}) ; either({O}, {v})""",
    "k": """({k} + {n}) ; ({k} * {k} % 5) ; ({k} // 2) ; {v}.long() ; ({v} > 0).long()
        ; {K}.flip(0) ; (torch.arange(4) - {n})""",
    "l": """[{n}, {n}] ; ({L} + [{n}])[-5:] ; {L}[::-1] ; {L}.copy() ; sorted({L})
        ; [e + {n} for e in {L}] ; list({m}.shape)""",
    "t": "[{v}, {v}] ; [e * 2 for e in {T}] ; list({m}.unbind(0)) ; {T}[:1] + [{v}]",
    "d": '{"a": {v}} ; {"a": {v}, "b": {v}} ; {D}.copy()',
    "o": 'maybe({v}, {c}) ; {D}.get("b")',
    "new_m": """({m} + {m}) ; ({m} - {v}) ; ({m} + {f}) ; {m}.clone() ; {m}.relu() ; (-{m})
        ; ({m} * {k}).clamp(-9, 9) ; torch.where({m} > 0, {m}, {m}) ; {m}.flip(0)
        ; torch.stack([{v}, {v}, {v}]) ; {M}[:, {K} % 4] ; torch.ones(3, 4)""",
    "new_v": """({v} + {v}) ; ({v} - {n}) ; (1 - {v}) ; {m}.sum(0).clamp(-9, 9) ; {v}.clone()
        ; {v}.abs() ; ({v} + {k}) ; {k}.float() ; {V}[{K} % 4] ; torch.zeros(4)
        ; torch.stack({T}).amax(0)""",
}
STATEMENTS = """
    {N} = {n} ; {N} = {n} ; {N} += {n} ; {F} = {f} ; {C} = {c} ; {M} = {m} ; {V} = {v}
    ; {V} = {v} ; {K} = {k} ; {L} = {l} ; {T} = {t} ; {D} = {d} ; {O} = {o}
    ; n0, n1 = n1, n0 + {n} ; v0, v1 = v1, v0 ; m0, m1 = {m}, m0
    ; {M} += {new_m} ; {M} -= {new_v} ; {V} += {new_v} ; {V} += {k} ; {V} *= 2 ; {K} += {n}
    ; {M}.relu_() ; {V}.neg_() ; {V}.zero_() ; {V}.fill_({f}) ; {V}.copy_({new_v})
    ; {M}.clamp_(-3, 3).add_(1) ; {M}.masked_fill_({m} > 1, 0.5) ; {V}.add_({new_v}, alpha=2)
    ; {M}[{n} % 3] = {new_v} ; {M}[:, 1] = {f} ; {M}[1:, ::2] += 1 ; {V}[{n} % 4] = {n}
    ; {M}[0][1:3] = 2 ; {M}.t()[2].sub_(1) ; {M}.view(-1)[5] = {f} ; {M}[{m} > 0] = -1
    ; {V}[{K} % 4] = {f} ; {T}[0] += 1 ; {D}["a"].add_(1) ; bump({v}, {n})
    ; {L}.append({n}) ; {L}[0] = {n} ; {L}.insert(0, {n}) ; {L}.reverse() ; {L} += [{n}]
    ; {T}.append({v}) ; {T}[-1] = {v} ; {D}["b"] = {v} ; count({L}, {n})
    ; assert {n} != 5, "five"
"""
FUNCTIONS = """
def bump(v: Tensor, n: int):
    if n > 0:
        v.add_(1)
        return v
    return v + 2

def count(l: List[int], n: int):
    if len(l) < 4:
        l.append(n)
    return len(l)

def maybe(v: Tensor, c: bool) -> Optional[Tensor]:
    return v if c else None

def either(o: Optional[Tensor], v: Tensor):
    if o is None:
        return v
    return o
"""
_LOCALS = {
    "v1": "v0 * 2",
    "v2": "m0[0]",
    "m2": "m0 + 1",
    "n2": "1",
    "l1": "[n0, 2]",
    "t0": "[v1, v0 + 1]",
    "d0": '{"a": v1 - 1}',
}
_HOLE = re.compile(r"\{(\w+)\}")
_MAX_DEPTH = 3


def _choices(text):
    return [" ".join(choice.split()) for choice in text.split(";")]


class _Writer:
    def __init__(self, random):
        self.random = random
        self.variables = [*ARGUMENTS, *_LOCALS]
        self.read_only = []  # loop variables
        self.results = random.sample(self.variables, random.randint(1, 6))
        self.count = 0
        self.lines = [f"    {name} = {value}" for name, value in _LOCALS.items()]
        self.suite(1, in_loop=False, size=random.randint(2, 7))
        self.lines.append(f"    {self.returning()}")

    def returning(self):
        return f"return ({', '.join(self.results)}, {self.expression('n', 1)})"

    def variable(self, kind, names):
        return self.random.choice([name for name in names if name[0] == kind])

    def fill(self, template, depth):
        def hole(match):
            if match[1].isupper():
                return self.variable(match[1].lower(), self.variables)
            return self.expression(match[1], depth)

        return _HOLE.sub(hole, template)

    def expression(self, kind, depth):
        if kind.startswith("new") or (depth > 0 and self.random.random() < 0.6):
            return self.fill(self.random.choice(_choices(EXPRESSIONS[kind])), depth - 1)
        if kind in "nf" and self.random.random() < 0.3:
            number = self.random.randint(0, 4)
            return str(number if kind == "n" else number / 2)
        return self.variable(kind, self.variables + self.read_only)

    def suite(self, level, in_loop, size=None):
        for _ in range(size or self.random.randint(1, 3)):
            compound = level <= _MAX_DEPTH and self.random.random() < 0.5 / level**0.5
            if compound:
                self.random.choice([self.branch, self.branch, self.loop])(
                    level, in_loop
                )
            else:
                self.add(level, self.random.choice(_choices(STATEMENTS)))

    def add(self, level, template):
        self.lines.append("    " * level + self.fill(template, 2))

    def branch(self, level, in_loop):
        heads = ["if {c}:", *["elif {c}:"] * self.random.choice([0, 0, 0, 1, 2])]
        exits = [self.returning(), 'raise ValueError("no")'][
            : self.random.randint(1, 2)
        ]
        exits += ["break", "continue"] * 2 * in_loop
        for index, head in enumerate(heads + ["else:"] * (self.random.random() < 0.4)):
            self.add(level, head)
            leaves = index < len(heads) and self.random.random() < 0.4
            if not leaves or self.random.random() < 0.5:
                self.suite(level + 1, in_loop)
            if leaves:
                self.lines.append("    " * (level + 1) + self.random.choice(exits))

    def loop(self, level, in_loop):
        self.count += 1
        n, v, step = f"ni{self.count}", f"vi{self.count}", f"step{self.count}"
        head, names = self.random.choice(
            [
                (f"for {n} in range({{n}} % 4):", [n]),
                (f"for {n} in range(3, {{n}} % 3, -1):", [n]),
                (f"for {n} in {{L}}[:3]:", [n]),
                (f"for {v} in {{T}}[:3]:", [v]),
                (f"for {v} in {{M}}:", [v]),
                (f"for {n}, {v} in enumerate({{T}}[:2]):", [n, v]),
                (f"for {n}, {v} in zip({{L}}[:3], {{T}}[:3]):", [n, v]),
                (f"while {step} < 3 and {{c}}:", []),
                (f"while {step} < 2:", []),
            ]
        )
        if not names:
            self.add(level, f"{step} = 0")
        self.add(level, head)
        if not names:
            self.add(level + 1, f"{step} += 1")
        outer, self.read_only = self.read_only, self.read_only + names
        self.suite(level + 1, in_loop=True)
        self.read_only = outer


def program(random):
    """The text of a compilation unit whose function `f` is random."""
    signature = ", ".join(f"{name}: {KINDS[name[0]]}" for name in ARGUMENTS)
    return "\n".join([FUNCTIONS, f"def f({signature}):", *_Writer(random).lines, ""])


def arguments(random):
    def tensor(*shape):
        values = [random.randint(-3, 3) for _ in range(torch.Size(shape).numel())]
        return torch.tensor(values, dtype=torch.float32).view(shape)

    def number():
        return random.randint(-2, 4)

    optional = tensor(4) if random.random() < 0.5 else None
    tensors = tensor(3, 4), tensor(3, 4), tensor(4), tensor(4).long()
    flag, items = random.random() < 0.5, [number() for _ in range(random.randint(1, 3))]
    return *tensors, number(), number(), number() / 2, flag, items, optional


def case(random):
    return program(random), [arguments(random) for _ in range(4)]


cases = st.randoms(use_true_random=True).map(case)
