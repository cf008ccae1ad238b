"""Give a layer back the code that makes its weight.

`weight_norm` and `spectral_norm` are hooks, which a trace records in the layer's caller.
"""

from __future__ import annotations

from dataclasses import replace

from x2gen.analysis import effects
from x2gen.analysis.traces import inner_methods
from x2gen.ir import edit
from x2gen.ir.graph import Const, Function, Layer, Member, Operand
from x2gen.ir.program import Program
from x2gen.ir.weights import Weight

_MOST_STEPS = 24


def sink_weight_hooks(program: Program) -> None:
    methods = inner_methods(program.call_sites()) if program.archive else {}
    for method, calls in methods.items():
        match calls:
            case [Layer(args=[Member(path), _, _, *_]) as call] if method.is_traced:
                for place in reversed(range(1, len(call.args))):
                    if steps := _made_of_weights(call, call.args[place], path):
                        _sink(method, call, place, steps)


def _made_of_weights(call: Layer, given: Operand, path: tuple[str, ...]) -> list[Layer]:
    """The steps that serve only this call, and read only its layer's weights."""
    steps, pending, has_weight = set[Layer](), [given], False
    for operand in pending:
        if isinstance(operand, Member):
            weight, has_weight = operand.target, True
            is_own = isinstance(weight, Weight) and operand.path[:-1] == path
            if not is_own or weight.is_written:
                return []
        elif not isinstance(operand, Const) and (step := operand.producer) not in steps:
            if not step or step.parent is not call.parent or len(steps) > _MOST_STEPS:
                return []
            if step.callees or step.blocks or effects.acts(step):
                return []
            steps.add(step)
            pending += step.args
    users = [user for step in steps for made in step.outputs for user in made.uses]
    if not (
        has_weight and call.parent and [u for u in users if u not in steps] == [call]
    ):
        return []
    return [layer for layer in call.parent.layers if layer in steps]


def _sink(method: Function, call: Layer, place: int, steps: list[Layer]) -> None:
    assert call.parent
    made, param = call.args.pop(place), method.params.pop(place)
    call.parent.layers = [layer for layer in call.parent.layers if layer not in steps]
    for step in steps:
        step.args = [
            replace(arg, path=arg.path[-1:]) if isinstance(arg, Member) else arg
            for arg in step.args
        ]
    method.body.layers = [*steps, *method.body.layers]
    edit.replace_uses(param, made)
