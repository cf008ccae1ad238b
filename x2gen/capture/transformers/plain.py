"""A model that is only called: a classifier, an encoder, a vision or speech model."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from inspect import Parameter
from itertools import combinations, product
from typing import Any

import torch

from x2gen.capture.transformers import inputs
from x2gen.capture.transformers.calls import Arguments, UsualCall

_SOURCES = (
    "input_ids pixel_values input_values input_features decoder_input_ids".split()
)
_FILLERS = {
    "attention_mask": lambda input_ids: torch.ones_like(input_ids),
    "token_type_ids": lambda input_ids: torch.zeros_like(input_ids),
}


def forward(model: Any, **arguments: Any) -> Any:
    """A cache is for generating."""
    if hasattr(model.config.get_text_config(), "use_cache"):
        arguments["use_cache"] = False
    output = model(**{"return_dict": True, **arguments})
    if not isinstance(output, Mapping):
        return output
    return {name: value for name, value in output.items() if name != "cache"}


def usage(model: Any, given: Arguments | None) -> UsualCall:
    """Raises what the model does on the likeliest example, if it takes none."""
    arguments = given or inputs.first_that_works(
        _examples(model), lambda example: _accepted(model, example)
    )
    required = list(arguments)[:1] if given else list(arguments)
    if not given and "input_ids" in arguments:
        arguments |= _text_extras(model, arguments["input_ids"])
    own = inspect.signature(model.forward).parameters
    arguments = {
        name: arguments[name] for name in (*own, *arguments) if name in arguments
    }
    names = list(arguments)
    required += [k for k in names if k in own and own[k].default is Parameter.empty]
    optional = names[max(map(names.index, required)) + 1 :]
    defaults = {name: own[name].default if name in own else None for name in optional}
    fillers = {name: _FILLERS[name] for name in optional if name in _FILLERS}
    found = UsualCall(forward, arguments, defaults, fillers)
    return found.with_sound_fillers(model).with_labels(model)


def _examples(model: Any) -> Iterator[Arguments]:
    """Its main input, with as few others as it needs."""
    main, own = model.main_input_name, inputs.parameters(model)
    others = [name for name in _SOURCES if name in own and name != main]
    if model.config.is_encoder_decoder and "decoder_input_ids" in others:
        always = [main, others.pop()]
    else:
        always = [main] * (main in own)
    for count in range(not always, len(others) + 1):
        for more in combinations(others, count):
            names = [*always, *more]
            for values in product(*(inputs.candidates(model, k) for k in names)):
                yield dict(zip(names, values))


def _accepted(model: Any, example: Arguments) -> Arguments:
    forward(model, **example)
    return example


def _text_extras(model: Any, ids: Any) -> Arguments:
    """What its tokenizer gives besides the tokens."""
    mask = inputs.padding_mask(ids.flatten(0, -2)).view(ids.shape)
    extras = {"attention_mask": mask}
    if inputs.setting(model, "type_vocab_size"):
        extras["token_type_ids"] = torch.zeros_like(ids)
    return {k: value for k, value in extras.items() if k in inputs.parameters(model)}
