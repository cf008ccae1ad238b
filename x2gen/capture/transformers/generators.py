"""Find the step with which a model generates as it does in transformers."""

from __future__ import annotations

import dataclasses
from contextlib import suppress
from itertools import takewhile
from typing import Any

import torch

from x2gen.capture.transformers import inputs, settings, trials
from x2gen.capture.transformers.caches import CacheLayout
from x2gen.capture.transformers.calls import CACHE, UsualCall
from x2gen.capture.transformers.steps import DecoderStep, Seq2SeqStep, encode
from x2gen.errors import ConversionError
from x2gen.ir.program import Generation

Usages = dict[str, UsualCall]


def generator(model: Any) -> tuple[Usages, Generation]:
    """Raises what the model does, if it cannot generate."""
    config = model.generation_config  # the trials replace it
    find = _seq2seq if model.config.is_encoder_decoder else _decoder
    usages, traits = find(model)
    most = getattr(model.config, "max_position_embeddings", None)
    return usages, Generation(
        settings.defaults(config), settings.unsupported(config), most, **traits
    )


def _decoder(model: Any) -> tuple[Usages, dict[str, Any]]:
    step = decoder_step(model)
    layout, new = step.layout, 1 if step.takes_one_token else 4
    start = inputs.LENGTH - 2 if layout else 0

    def call(batch: int, start: int, new: int) -> dict[str, Any]:
        ids = inputs.tokens(model, batch, start + new)
        mask = inputs.padding_mask(ids).flip(1)
        if not start:  # some models count the positions by the pads
            ids = ids.masked_fill(mask == 0, inputs.pad_token(model))
        made = trials.step_inputs(step, ids, mask, start, start + new)
        if layout:
            made[CACHE] = None
            for end in range(1, start + 1) if new == 1 else [start] * bool(start):
                begin = end - 1 if new == 1 else 0
                given = trials.step_inputs(step, ids, mask, begin, end)
                made[CACHE] = step(model, made[CACHE], **given)[CACHE]
        return made

    arguments = call(inputs.BATCH, start, new)
    most = step.most_tokens or inputs.setting(model, "max_position_embeddings", -1)
    longer = 1 if step.takes_one_token else 9 if 0 < most < 40 else 33
    probes = (
        call(2, 0, longer),
        call(1, 0, 1),
        call(1, 1, 1) if layout else call(1, 0, 6),
    )
    shapes: dict[str, Any] = {CACHE: layout.free_axes()} if layout else {}
    if step.takes_one_token:
        shapes |= {"input_ids": (0,), "position_ids": (0,)}
    first = call(inputs.BATCH, 0, new) if layout else None
    defaults = dict.fromkeys(list(arguments)[1:])
    usage = UsualCall(step, arguments, defaults, step.fillers, shapes, first, probes)
    usage = usage.with_sound_fillers(model, trusted=[CACHE])
    if "attention_mask" not in usage.fillers:  # such a model fails with a cache alone
        defaults.pop("attention_mask", None)
    traits = {
        "source": "input_ids",
        "masks": "attention_mask" in arguments,
        "positions": "position_ids" in arguments,
        "caches": bool(layout),
        "single_tokens": step.takes_one_token,
    }
    # Rotary embeddings that change their scale there make the old keys wrong.
    short = getattr(model.config, "original_max_position_embeddings", None)
    if short and _overrides(model, "prepare_inputs_for_generation"):
        traits["restarts_at"] = short + 1
    if step.takes_one_token:
        return {"step": usage}, traits
    return {"forward": usage.with_labels(model)}, traits


def _seq2seq(model: Any) -> tuple[Usages, dict[str, Any]]:
    step, source = seq2seq_step(model)
    name, *optional = source

    encoded = encode(model, **source)  # once, since sound and images take long

    def call(source: dict[str, Any], start: int, new: int) -> dict[str, Any]:
        batch, length = source[name].shape[:2]
        ids = inputs.tokens(model, batch, start + new)
        made = {
            "decoder_input_ids": ids[:, start:],
            "encoder_hidden_states": encoded[:batch, : length if optional else None],
            **{key: source[key] for key in optional},
        }
        if step.layouts:
            earlier = made | {"decoder_input_ids": ids[:, :start]}
            made[CACHE] = step(model, **earlier)[CACHE] if start else None
        return made

    row = {key: value[:1] for key, value in source.items()}
    rows = [{key: value[:1, :1] for key, value in source.items()}] if optional else []
    start = 5 if step.layouts else 0
    arguments = call(source, start, 4)
    probes = [call(own, n, 1) for own in (row, *rows) for n in {0, min(start, 1)}]
    shapes: dict[str, Any] = {"encoder_hidden_states": (0, 1)}
    if step.layouts:  # more than one position is left, as in a first step
        arguments[CACHE] = [
            (*x[:2], *(y[:, :, :2] for y in x[2:])) for x in arguments[CACHE]
        ]
        shapes[CACHE] = [((0, 2),) * len(item) for item in arguments[CACHE]]
    decoding = UsualCall(
        step,
        arguments,
        dict.fromkeys(list(arguments)[2:]),
        step.fillers,
        shapes,
        call(source, 0, 4) if step.layouts else None,
        tuple(probes),
    )
    encoding = UsualCall(
        encode,
        source,
        dict.fromkeys(optional),
        {"attention_mask": lambda input_ids: torch.ones_like(input_ids)},
        probes=(row, *rows),
    )
    usages = {
        "encode": encoding.with_sound_fillers(model),
        "decode": decoding.with_sound_fillers(model, trusted=[CACHE]),
    }
    with suppress(Exception):  # not every model can make the decoder's tokens
        _shift_labels(model, arguments["decoder_input_ids"])
        usages["decode"] = usages["decode"].with_labels(model)
    if (labels := usages["decode"].labels) is not None:
        usages["shift_labels"] = UsualCall(_shift_labels, {"tokens": labels}, {})
    return usages, {
        "source": name,
        "masks": bool(optional),
        "caches": bool(step.layouts),
        "encodes": True,
        "shifts": labels is not None,
        "prepends": _prepends_start(model, row),
        "needs_prompt": _overrides(model, "generate"),
    }


def _shift_labels(model: Any, tokens: Any) -> Any:
    return model.prepare_decoder_input_ids_from_labels(tokens)


def _overrides(model: Any, method: str) -> bool:
    from transformers import GenerationMixin

    return getattr(type(model), method) is not getattr(GenerationMixin, method)


def decoder_step(model: Any) -> DecoderStep:
    """With a cache where that gives transformers' logits, and else without."""
    runs = [trials.generated(model, prompt) for prompt in trials.text_prompts(model)]
    own = inputs.parameters(model)
    usual = ("input_ids", "attention_mask", "position_ids")
    names = list(takewhile(own.__contains__, usual))  # positions follow from the mask
    layout = _layout(*runs[0].caches[:2])
    steps = [DecoderStep(each, names) for each in dict.fromkeys([layout, None])]
    step = inputs.first_that_works(steps, lambda step: _checked(model, step, runs))
    windows = layout.windows.values() if layout else ()
    if windows and not trials.hides_old_keys(model, steps[0], steps[0].layout):
        return dataclasses.replace(step, most_tokens=min(windows))
    return step


def seq2seq_step(model: Any) -> tuple[Seq2SeqStep, dict[str, Any]]:
    """And an example of the encoder's arguments."""
    name = getattr(model.get_encoder(), "main_input_name", model.main_input_name)
    if name == "input_ids":
        runs = [trials.generated(model, p) for p in trials.text_prompts(model)]
    else:
        sources = [{name: value[:2]} for value in inputs.candidates(model, name)]
        runs = [inputs.first_that_works(sources, lambda s: trials.generated(model, s))]
    source = runs[0].prompt
    row = {key: value[:1] for key, value in source.items()}
    output = type(model.get_encoder()(**row, return_dict=True))
    own, cross = (
        _layout(*(getattr(cache, part, None) for cache in runs[0].caches[:2]))
        for part in ("self_attention_cache", "cross_attention_cache")
    )
    layouts = (own, cross) if own and cross and not own.is_recurrent else None
    steps = [Seq2SeqStep(each, output) for each in dict.fromkeys([layouts, None])]
    return (
        inputs.first_that_works(steps, lambda step: _checked(model, step, runs)),
        source,
    )


def _prepends_start(model: Any, source: dict[str, Any]) -> bool:
    """Whether a decoder's prompt that lacks the start token is given one."""
    prompt = torch.full_like(inputs.tokens(model, 1, 1), trials.START + 1)
    made = trials.plain_generate(
        model, **source, decoder_input_ids=prompt, max_new_tokens=1
    )
    return made.shape[1] == 3


def _layout(earlier: Any, later: Any) -> CacheLayout | None:
    """A cache of the model's own class may hold anything."""
    from transformers import DynamicCache

    layout = CacheLayout(earlier, later) if type(later) is DynamicCache else None
    return layout if layout and layout.is_steady else None


def _checked(model: Any, step: Any, runs: list[trials.Generated]) -> Any:
    if not trials.reproduces(model, step, runs):
        raise ConversionError("its steps do not give the logits that generate sees")
    return step
