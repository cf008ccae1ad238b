"""All that is known about one operator. A pass asks this record, and lists no names."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from x2gen.emitters.rules.effects import Effects, Operands
from x2gen.emitters.rules.inputs import Takes
from x2gen.emitters.rules.quantised import InFloats, WithWeights
from x2gen.emitters.rules.results import Result
from x2gen.emitters.rules.signs import SignRule
from x2gen.emitters.rules.sizing import SizeRule
from x2gen.emitters.rules.stock import StockLayer
from x2gen.ir.graph import Const, Layer, Operand
from x2gen.ir.subscript import Part
from x2gen.ir.types import Facts

if TYPE_CHECKING:
    from x2gen.emitters.emitter import Emitter


class Tag(enum.Flag):
    NONE = 0
    # How its result lies in memory.
    PERMUTES = enum.auto()  # a view with its axes in another order
    DENSE_RESULT = enum.auto()  # contiguous in both frameworks, whatever it is given
    VIEW_IF_DENSE = enum.auto()  # a view or a copy, by its input's strides
    PACKS = enum.auto()  # its input, or a contiguous copy of it
    EXPANDS = enum.auto()  # repeats elements along the axes of a given size
    FRAGILE_VIEW = enum.auto()  # a write into it goes astray if it is spelled plainly
    SAME_OBJECT = enum.auto()  # where the shape stays, only PyTorch makes a new tensor
    KEEPS_OBJECT = enum.auto()  # where the shape stays, only Paddle does
    READS_STRIDES = enum.auto()
    # What it computes.
    STORES = enum.auto()  # its in-place form ignores what the target held
    MOVES = enum.auto()  # it only moves or marks data
    DETACHES = enum.auto()  # a view whose gradient does not follow writes
    SELECTS = enum.auto()  # values may decide the size of its result
    TAKES_SHAPE = enum.auto()  # and the dtype of a tensor, but not its values
    CASTS = enum.auto()  # its input, unless it is given another dtype
    COPIES_LITERAL = enum.auto()  # as export records `torch.tensor([...])`
    PROMOTES = enum.auto()  # elementwise on two operands, of which one may be a number
    SCALES = enum.auto()  # it multiplies or divides
    SINGULAR_AT_ZERO = enum.auto()  # people add a small number to its operand
    COMPARES_PAIRS = enum.auto()  # a loss that broadcasts its two operands itself
    REVERSED = enum.auto()  # its second operand comes first
    TAKES_NUMBER = enum.auto()  # TorchScript runs a 0-dim constant `other` as a number
    ROUNDS = enum.auto()  # to a whole number
    COMPARES = enum.auto()
    CONJOINS = enum.auto()  # true where both of two masks are
    ALL_ONES = enum.auto()
    UNBOXES = enum.auto()  # the number in a tensor of one element
    MEASURES = enum.auto()  # a size or a count, which is never negative
    CONVOLVES = enum.auto()  # over an input that a layer may pad first
    RECURS = enum.auto()  # one of torch.nn's recurrent layers or cells
    AUTOCAST_INSIDE = enum.auto()  # made of operators that autocast narrows
    UNINITIALISED = enum.auto()  # new memory, as it was found
    DIFFERENTIATES = enum.auto()  # it asks autograd for gradients
    BY_IDENTITY = enum.auto()  # autograd tells its argument from an equal view
    QUANTISES = enum.auto()  # its levels are an ordinary tensor
    GIVES_SPARSE = enum.auto()
    TAKES_NESTED = enum.auto()  # it knows the stand-in for a nested tensor
    FAST_PATH = enum.auto()  # torch.nn picks it in place of code that does the same
    # What Paddle makes of it.
    MAY_BE_NO_STEP = enum.auto()  # a static graph may hold nothing for it
    SHIFTS = enum.auto()  # with a number, it is a step that `jit.save` can lose
    LOSES_SIGN = enum.auto()  # spelled plainly, it may give 0 for -0
    FORGETS = enum.auto()  # its backward pass keeps neither its input nor its result
    FORGETS_RESULT = enum.auto()
    SHORT_FORM = enum.auto()  # its emitter can give the first result alone


class Undo(enum.Enum):
    """How new values of a view get back to their places in its base."""

    RESHAPE = enum.auto()
    REPEAT = enum.auto()  # it is its own inverse
    INVERSE_ORDER = enum.auto()
    POSITIONS = enum.auto()  # the same view of the elements' numbers says where


class OnQuantised(enum.Enum):
    """What it does to a quantised tensor."""

    MOVES = enum.auto()  # picks or moves the levels as they are
    AVERAGES = enum.auto()  # averages the levels, and rounds
    KEEPS_SCALE = enum.auto()  # works on the real values, in the scale of the input
    JOINS = enum.auto()  # the same, for a list, in the scale of its first item
    IDLE = enum.auto()
    MEASURES = enum.auto()  # asks for the shape
    READS = enum.auto()  # its emitter is for quantised tensors only


@dataclass(frozen=True)
class Grid:
    """The scale and zero point that a quantised result always has."""

    scale: float
    zero_point: int


@dataclass(frozen=True)
class Operator:
    emitters: tuple[Emitter, ...] = ()
    effects: Effects | None = None  # None: unknown, and so unsafe
    result: Result | None = None
    sizes: SizeRule | None = None  # None: none of its sizes can be an argument
    tags: Tag = Tag.NONE
    # What an argument must be, or PyTorch raises.
    demands: Callable[[Layer], Iterable[tuple[Operand, Facts]]] | None = None
    takes: Takes | None = None  # the inputs that verification tries
    overlaps: Callable[[Layer], bool] | None = None  # elements of the view may coincide
    # The operands in which -0 gives another result than 0, besides another zero.
    shows_zero_sign: Operands | None = None
    sign: SignRule | None = None  # None: it may give -0, unless it only moves data
    signed_layer: str = ""  # the stock layer that keeps -0, if its own does not
    factors: Operands | None = None  # the two of a product that may be spelled `@`
    undo: Undo | None = None  # for a view whose elements never coincide
    quantised: OnQuantised | Grid | None = None
    lowered: InFloats | WithWeights | None = None  # only quantised models have it
    renamed: Callable[[Layer], None] | None = None  # into the operator that it equals
    layer: StockLayer | None = None
    module: str = ""  # the class of torch.nn that holds its weights and only calls it
    mode: str = ""  # the argument that says whether it runs in training mode
    role: str = ""  # a name for each result, where the source has none
    outcome: str = ""  # one that only says how it was made, for when `out` is taken
    # Short rewrites.
    rewrite: Callable[[Layer], Operand | None] | None = None  # what its result equals
    copies: Callable[[Layer], Operand | None] | None = None  # equal, but in new memory
    is_idle: Callable[[Layer], bool] | None = None  # but a stock layer may turn it on
    filler: str = ""  # the argument that takes the first one's dtype, whatever its own
    plainly: str = ""  # the operator that gives its first result from the same names
    subscript: Callable[[Layer], Part | None] | None = None  # what it does to `dim`
    on_integers: Callable[[Layer], str | None] | None = None  # its operator for ints
    constant: Const | None = None  # its result, whatever it is given
    computes: Callable[..., Any] | None = None  # its result from Python constants
    neutral: int | None = None  # the second integer with which it gives the first

    def has(self, tag: Tag) -> bool:
        return bool(self.tags._value_ & tag._value_)  # a Flag's own `&` is slow

    def merged(self, added: Operator, overrides: bool) -> Operator:
        """Without `overrides`, a trait that is stated twice must be the same."""
        first, last = (added, self) if overrides else (self, added)
        changes: dict[str, Any] = {
            "emitters": first.emitters + last.emitters,
            "tags": self.tags | added.tags,
        }
        for trait in _TRAITS:
            old, new = getattr(self, trait.name), getattr(added, trait.name)
            if new != trait.default and trait.name not in changes:
                if not overrides and old not in (trait.default, new):
                    raise ValueError(f"{trait.name} is stated twice, and differs")
                changes[trait.name] = new
        return replace(self, **changes)


_TRAITS = fields(Operator)
UNKNOWN_OPERATOR = Operator()
