"""Watch transformers generate, and hold a step against what it did."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from x2gen.capture.transformers import inputs
from x2gen.capture.transformers.steps import DecoderStep, Seq2SeqStep, encode

NEW_TOKENS = 3
START = 1  # an encoder-decoder's first token, in these trials


@dataclass(frozen=True)
class Generated:
    """What transformers made of one batch of prompts."""

    prompt: dict[str, Any]
    sequences: Any
    logits: Sequence[Any]  # for each new token
    caches: list[Any]  # after each step


def generating_class(model: Any) -> Any:
    """An encoder-decoder's own `generate` builds a prompt, which the package is given."""
    from transformers import GenerationMixin

    return GenerationMixin if model.config.is_encoder_decoder else type(model)


def plain_generate(model: Any, **arguments: Any) -> Any:
    """Greedy, with no stop. `model` is a borrowed one, since its settings go."""
    from transformers import GenerationConfig

    model.generation_config = GenerationConfig(decoder_start_token_id=START)
    return generating_class(model).generate(model, **arguments)


def generated(model: Any, prompt: dict[str, Any]) -> Generated:
    caches = []

    def keep(module: Any, args: Any, keywords: Any, output: Any) -> None:
        caches.append(copy.deepcopy(keywords.get("cache")))

    with model.register_forward_hook(keep, with_kwargs=True):
        output = plain_generate(
            model,
            **prompt,
            max_new_tokens=NEW_TOKENS,
            return_dict_in_generate=True,
            output_logits=True,
        )
    return Generated(prompt, output.sequences, output.logits, caches)


def text_prompts(model: Any) -> list[dict[str, Any]]:
    """With pads on the left, of one token, and with no pads."""
    shapes = [(inputs.BATCH, inputs.LENGTH), (1, 1), (1, inputs.LENGTH)]
    prompts = [{"input_ids": inputs.tokens(model, *shape)} for shape in shapes]
    if "attention_mask" in inputs.parameters(model):
        for prompt in prompts:
            mask = inputs.padding_mask(prompt["input_ids"]).flip(1)
            ids = prompt["input_ids"].masked_fill(mask == 0, inputs.pad_token(model))
            prompt.update(input_ids=ids, attention_mask=mask)
    return prompts


def agree(first: Any, second: Any, dtype: Any) -> bool:
    """Up to the rounding of `dtype`."""
    first, second = first.float(), second.float()
    scale = float(second.nan_to_num(0, 0, 0).abs().max()) if second.numel() else 0.0
    error = scale * (5e-4 if dtype.itemsize > 2 else 5e-2)
    return first.shape == second.shape and torch.allclose(first, second, 0, error, True)


def reproduces(model: Any, step: Any, references: list[Generated]) -> bool:
    """The prompts take turns, so that state which the model keeps to itself shows."""
    replay = _seq2seq_logits if isinstance(step, Seq2SeqStep) else _decoder_logits
    runs = [zip(replay(model, step, own), own.logits) for own in references]
    return all(agree(a, b, model.dtype) for pairs in zip(*runs) for a, b in pairs)


def step_inputs(step: DecoderStep, ids: Any, mask: Any, start: int, end: int) -> Any:
    """For the tokens from `start` to `end`, as the package's `generate` makes them."""
    given = {
        "input_ids": ids[:, start:end],
        "attention_mask": mask[:, :end],
        "position_ids": ((mask.cumsum(1) - 1) * mask)[:, start:end],
    }
    return {name: given[name] for name in step.names}


def _decoder_logits(model: Any, step: DecoderStep, own: Generated) -> Iterator[Any]:
    ids = own.sequences
    mask = own.prompt.get("attention_mask", torch.ones_like(own.prompt["input_ids"]))
    start = mask.shape[1]
    mask = torch.nn.functional.pad(mask, (0, NEW_TOKENS), value=1)
    cache, cached = None, 0
    for end in range(1 if step.takes_one_token else start, ids.shape[1]):
        output = step(model, cache, **step_inputs(step, ids, mask, cached, end))
        if step.layout:
            cache, cached = output["past_key_values"], end
        if end >= start:
            yield output["logits"][:, -1]


def _seq2seq_logits(model: Any, step: Seq2SeqStep, own: Generated) -> Iterator[Any]:
    source = {k: v for k, v in own.prompt.items() if k != "decoder_input_ids"}
    encoded, ids = encode(model, **source), own.sequences
    masks = {k: v for k, v in source.items() if k == "attention_mask"}
    cache, cached = None, 0
    for end in range(ids.shape[1] - NEW_TOKENS, ids.shape[1]):
        new = ids[:, cached:end]
        output = step(model, encoded, cache, decoder_input_ids=new, **masks)
        if step.layouts:
            cache, cached = output["past_key_values"], end
        yield output["logits"][:, -1]


def hides_old_keys(model: Any, step: DecoderStep, layout: Any) -> bool:
    """Whether its masks hide what transformers' cache drops from a sliding window."""
    ids = inputs.tokens(model, 1, 1)
    for window in set(layout.windows.values()):
        if window < inputs.setting(model, "max_position_embeddings", window + 1):
            plain = [
                [x.new_zeros([n or window for n in x.shape]) for x in item]
                for item in layout.empty(ids)
            ]
            marked = [list(item) for item in plain]
            for index in (i for i, w in layout.windows.items() if w == window):
                marked[index][1] = values = plain[index][1].clone()
                values[:, :, 0] = 1e4 * torch.rand_like(values[:, :, 0])
            a, b = (step(model, past, input_ids=ids) for past in (plain, marked))
            if not agree(a["logits"], b["logits"], model.dtype):
                return False
    return True
