"""Where in a function the gradient mode may differ from the caller's."""

from __future__ import annotations

from x2gen.ir.graph import Block, Function, Layer, Operand, Value, producer

_SWITCH = "aten::set_grad_enabled"


class GradModes:
    """A *region* is the layer that last set the mode; None is the caller's."""

    def __init__(self, function: Function) -> None:
        self._regions: dict[Layer | Block | Value, Layer | None] = {}
        self._open: list[Layer | None] = [None]
        self._scan(function.body)

    def _scan(self, block: Block) -> None:
        self._regions.update(dict.fromkeys(block.params, self._open[-1]))
        depth = len(self._open)
        for layer in block.layers:
            if layer.kernel == "prim::Exit" and len(self._open) > depth:
                self._open.pop()
            self._regions[layer] = self._open[-1]
            self._regions.update(dict.fromkeys(layer.outputs, self._open[-1]))
            for inner in layer.blocks:
                self._scan(inner)
            if layer.kernel == "prim::Enter":
                self._open.append(layer)
            elif layer.kernel == _SWITCH:
                self._open[-1] = layer
        self._regions[block] = self._open[-1]
        del self._open[depth:]

    def region(self, part: Layer | Block | Operand) -> Layer | None:
        return self._regions.get(part)  # type: ignore[arg-type]

    def is_off(self, layer: Layer) -> bool:
        """Whether it surely runs without gradients."""
        region = self.region(layer)
        return bool(region and producer(region.args[0], "x2gen::no_grad"))
