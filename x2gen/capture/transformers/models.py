"""A transformers model as a live module, with the methods that its class gives it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from x2gen.capture import running
from x2gen.capture.examples import Live, live
from x2gen.capture.exporting import quietly
from x2gen.capture.failures import describe
from x2gen.capture.module import ExportFailure, capture
from x2gen.capture.transformers import plain, results
from x2gen.capture.transformers.calls import LABELS, Arguments, UsualCall
from x2gen.capture.transformers.generators import generator
from x2gen.capture.transformers.loading import companion_files
from x2gen.capture.transformers.references import written_methods
from x2gen.errors import ConversionError
from x2gen.ir.program import Generation, Program
from x2gen.parser.borrowing import keeping_random_state

_GENERATOR_INPUTS = {"attention_mask", "position_ids", "decoder_input_ids", LABELS}
_FORWARD_ALONE = 'methods={"forward": example} converts its forward alone'


@dataclass(frozen=True)
class LiveTransformer(Live):
    usages: dict[str, UsualCall] = field(default_factory=dict)
    generation: Generation | None = None

    def capture(self) -> Program:
        with keeping_random_state():
            try:
                program = self._by_shortcuts() or capture(self)
            except ExportFailure as failure:
                way_out = f"; {_FORWARD_ALONE}" if self.generation else ""
                raise ConversionError(f"{failure}{way_out}") from failure
        for name in self.usages:
            results.name_outputs(program.root.methods[name])
        program.generation = self.generation
        if self.generation and "forward" in self.usages:
            trims = results.add_logits_to_keep(program.root.methods["forward"])
            program.generation = replace(self.generation, trims_logits=trims)
        program.extra_files = companion_files(self.module)
        return program

    def _by_shortcuts(self) -> Program | None:
        """None if a first step or a loss needs a capture of its own."""
        methods = {name: usage.shortcut() for name, usage in self.usages.items()}
        with suppress(ExportFailure):
            program = capture(Live(self.module, self.methods | methods))
            labelled = [k for k, own in self.usages.items() if own.labels is not None]
            if all(
                results.make_labels_optional(program.root.methods[k]) for k in labelled
            ):
                return program
        return None


def live_transformer(
    model: Any, example: Any = None, methods: Mapping[str, Any] | None = None
) -> LiveTransformer:
    """Takes what `live` does, and needs none of it."""
    given = live(model, example, methods).methods
    arguments = _by_name(model, given["forward"]) if "forward" in given else None
    extras = (arguments or {}).keys() - {model.main_input_name, *_GENERATOR_INPUTS}
    generates = model.can_generate() and not methods and not extras
    usages: dict[str, UsualCall] = {}
    generation, compared = None, {}
    with keeping_random_state(), running.in_mode(model, False) as loan:
        torch.manual_seed(0)
        try:
            with loan.guarding(), torch.no_grad(), quietly():
                if generates:
                    usages, generation = generator(model)
                    compared = written_methods(model, usages, generation)
                elif arguments or not methods:
                    usages = {"forward": plain.usage(model, arguments)}
        except Exception as error:  # the model's own code
            name, cause = type(model).__name__, describe(error)
            if generates:
                message = (
                    f"{name}.generate cannot be converted: {cause}; {_FORWARD_ALONE}"
                )
            elif arguments:
                message = f"{name}.forward fails on the example: {cause}"
            else:
                message = f"pass an example: {name} fails on the usual ones ({cause})"
            raise ConversionError(message) from error
    own = {name: usage.example() for name, usage in usages.items()}
    methods = own if generates else given | own
    return LiveTransformer(model, methods, compared, usages, generation)


def _by_name(model: Any, example: Any) -> Arguments:
    names = example.signature(model, "forward").parameters
    return {**dict(zip(names, example.args)), **example.keywords}
