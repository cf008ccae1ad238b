"""Put a recurrent cell's operator back in place of the arithmetic that a trace records.

That arithmetic writes into slices of its gates, which Paddle cannot differentiate.
"""

from __future__ import annotations

from x2gen.ir.graph import Block, Layer, Operand, Value, const, prim
from x2gen.ir.program import Program
from x2gen.ir.schema import made_schema
from x2gen.ir.types import TENSOR, list_of

# One layer a line: its outputs, its operator and its arguments.
_SUM = """
    hidden = linear h w_hh b_hh
    inputs = linear x w_ih b_ih
    gates = add_ hidden inputs 1"""
_ARITHMETIC = {
    "rnn_tanh_cell": f"{_SUM}\n new_h = tanh gates",
    "rnn_relu_cell": f"{_SUM}\n new_h = relu gates",
    "lstm_cell": f"""{_SUM}
        parts = unsafe_chunk gates 4 1
        i f g o = ListUnpack parts
        admit = sigmoid_ i
        keep = sigmoid_ f
        candidate = tanh_ g
        show = sigmoid_ o
        kept = mul keep c
        admitted = mul admit candidate
        new_c = add_ kept admitted 1
        squashed = tanh new_c
        new_h = mul show squashed""",
    "gru_cell": """
        inputs = linear x w_ih b_ih
        input_parts = unsafe_chunk inputs 3 1
        xr xz xn = ListUnpack input_parts
        hidden = linear h w_hh b_hh
        hidden_parts = unsafe_chunk hidden 3 1
        hr hz hn = ListUnpack hidden_parts
        r = add_ hr xr 1
        reset = sigmoid_ r
        z = add_ hz xz 1
        keep = sigmoid_ z
        recalled = mul_ hn reset
        n = add xn recalled 1
        candidate = tanh_ n
        gap = sub h candidate 1
        kept = mul_ gap keep
        new_h = add_ kept candidate 1""",
}
_WEIGHTS = ("w_ih", "w_hh", "b_ih", "b_hh")
_Names = dict[str, Operand]


def fuse_traced_cells(program: Program) -> None:
    for module in program.root.walk():
        if module.type.name.startswith("torch.nn.modules.rnn."):
            for method in module.methods.values():
                for operator, text in _ARITHMETIC.items():
                    _fuse(method.body, operator, text.strip().splitlines())


def _fuse(body: Block, operator: str, lines: list[str]) -> None:
    for start in range(len(body.layers) - len(lines) + 1):
        run = body.layers[start : start + len(lines)]
        names: _Names = {}
        if all(_matches(layer, line, names) for layer, line in zip(run, lines)):
            results = [
                v for n in ("new_h", "new_c") if isinstance(v := names.get(n), Value)
            ]
            steps = {v for layer in run for v in layer.outputs} - set(results)
            if all(user in run for step in steps for user in step.uses):
                cell = _cell(operator, names, results, run[0])
                body.layers[start : start + len(lines)] = cell
            return


def _matches(layer: Layer, line: str, names: _Names) -> bool:
    """Gives each new name in the line its operand."""
    outputs, (operator, *args) = (side.split() for side in line.split("="))
    if layer.kernel.rpartition("::")[2] != operator:
        return False
    if (len(outputs), len(args)) != (len(layer.outputs), len(layer.args)):
        return False
    return all(
        operand
        == (const(int(word)) if word.isdigit() else names.setdefault(word, operand))
        for word, operand in zip([*outputs, *args], [*layer.outputs, *layer.args])
    )


def _cell(
    operator: str, names: _Names, results: list[Value], first: Layer
) -> list[Layer]:
    state, layers = names["h"], []
    if "c" in names:
        parts, state = [state, names["c"]], Value(list_of(TENSOR))
        layers.append(prim("prim::ListConstruct", parts, state, is_fixed=True))
    schema = made_schema(f"aten::{operator}", "input", "hx", *_WEIGHTS)
    args = [names["x"], state, *(names[weight] for weight in _WEIGHTS)]
    return [*layers, Layer(schema, args, results, source=first.source, library=True)]
