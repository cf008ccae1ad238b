"""What a package's `generate` must give, for verification."""

from __future__ import annotations

from typing import Any

from x2gen.capture.examples import Example
from x2gen.capture.transformers import inputs
from x2gen.capture.transformers.calls import UsualCall
from x2gen.capture.transformers.trials import generating_class, text_prompts
from x2gen.ir.program import Generation

_GREEDY = {"max_new_tokens": 8, "do_sample": False, "num_return_sequences": 1}


def written_methods(
    model: Any, usages: dict[str, UsualCall], generation: Generation
) -> dict[str, Example]:
    if model.dtype.itemsize == 2:  # its logits tie too often for tokens to be compared
        return {}
    if generation.encodes:
        prompt = dict(usages["encode"].arguments)
    else:
        prompt = text_prompts(model)[0]
    if generation.needs_prompt:
        prompt["decoder_input_ids"] = inputs.tokens(
            model, len(prompt[generation.source]), 2
        )
    options = dict.fromkeys(generation.unsupported) | _GREEDY
    return {"generate": Example((), prompt | options, _generate)}


def _generate(model: Any, **arguments: Any) -> Any:
    return generating_class(model).generate(model, **arguments)
