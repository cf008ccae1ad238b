"""Where in a function the gradient mode may differ from the caller's."""

from __future__ import annotations

from x2gen.ir.graph import LOOP, Block, Function, Layer, Operand, Value, producer

_SWITCH, _ENTER, _EXIT = "aten::set_grad_enabled", "prim::Enter", "prim::Exit"


class GradModes:
    """A *region* is the layer that last set the mode; None is the caller's.

    In a loop that sets it, rounds may differ, so each layer there is its own region.
    """

    def __init__(self, function: Function) -> None:
        self._regions: dict[Layer | Block | Value, Layer | None] = {}
        self._open: list[Layer | None] = [None]
        self._switching: dict[Function, bool] = {}
        self._scan(function.body, False)

    def _scan(self, block: Block, varies: bool) -> None:
        self._regions.update(dict.fromkeys(block.params, self._open[-1]))
        depth = len(self._open)
        for layer in block.layers:
            if layer.kernel == _EXIT and len(self._open) > depth:
                self._open.pop()
            is_uneven = layer.kernel == LOOP and any(map(self._switches, layer.walk()))
            if varies or is_uneven:
                self._open[-1] = layer
            self._regions[layer] = self._open[-1]
            self._regions.update(dict.fromkeys(layer.outputs, self._open[-1]))
            for inner in layer.blocks:
                self._scan(inner, varies or is_uneven)
            if layer.kernel == _ENTER:
                self._open.append(layer)
            elif self._switches(layer):
                self._open[-1] = layer
        self._regions[block] = self._open[-1]
        del self._open[depth:]

    def _switches(self, layer: Layer) -> bool:
        """For the code after it. A `with` block puts the mode back."""
        if not layer.callees or layer.kernel in (_ENTER, _EXIT):
            return layer.kernel == _SWITCH
        for callee in layer.callees:
            if callee not in self._switching:
                self._switching[callee] = False  # while it is looked into
                self._switching[callee] = any(map(self._switches, callee.body.walk()))
        return any(map(self._switching.get, layer.callees))

    def region(self, part: Layer | Block | Operand) -> Layer | None:
        return self._regions.get(part)  # type: ignore[arg-type]

    def is_off(self, layer: Layer) -> bool:
        """Whether it surely runs without gradients."""
        region = self.region(layer)
        if not region or region.kernel != _ENTER:
            return False
        return bool(producer(region.args[0], "x2gen::no_grad"))
