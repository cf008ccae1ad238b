"""One step of a generator, as a function of tensors that the package can have."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

from x2gen.capture.transformers.caches import CacheLayout, Items


@dataclass(frozen=True)
class DecoderStep:
    """Without a layout there is no cache, and each step reads the whole sequence."""

    layout: CacheLayout | None
    names: list[str]  # its arguments, but for the cache
    most_tokens: int | None = None  # where transformers' cache starts to drop some

    @property
    def takes_one_token(self) -> bool:
        """Over many, a recurrent layer runs Python loops, which no graph holds."""
        return self.layout is not None and self.layout.is_recurrent

    def __call__(self, model: Any, past_key_values: Any = None, **inputs: Any) -> Any:
        ids, mask = inputs["input_ids"], inputs.get("attention_mask")
        _tie(ids, inputs)
        if self.layout:
            past_key_values = past_key_values or self.layout.empty(ids)
            self.layout.tie(past_key_values, ids)
        length = ids.shape[1] + (
            self.layout.length(past_key_values) if self.layout else 0
        )
        if self.most_tokens:
            torch._check(length <= self.most_tokens)
        if mask is not None and self.layout and not self.layout.has_keys:
            inputs["attention_mask"] = mask[:, -1:]
        elif mask is not None:
            torch._check(mask.shape[1] == length)
        if self.layout is None:
            return _named(model(**inputs, use_cache=False, return_dict=True))
        cache = self.layout.cache(past_key_values)
        with _masking_single_tokens(model):
            output = model(**inputs, cache=cache, use_cache=True, return_dict=True)
        return _named(output, past_key_values=self.layout.items(cache))

    @property
    def fillers(self) -> dict[str, Callable[..., Any]]:
        layout = self.layout
        if layout is None:
            return {
                "attention_mask": lambda input_ids: torch.ones_like(input_ids),
                "position_ids": lambda input_ids: _positions(input_ids, 0),
            }
        return {
            "past_key_values": lambda input_ids: layout.empty(input_ids),
            "attention_mask": lambda input_ids, past_key_values: input_ids.new_ones(
                input_ids.shape[0], layout.length(past_key_values) + input_ids.shape[1]
            ),
            "position_ids": lambda input_ids, past_key_values: _positions(
                input_ids, layout.length(past_key_values)
            ),
        }


def _tie(ids: Any, inputs: dict[str, Any]) -> None:
    """Said first, these leave export few symbols, and the package plain checks."""
    for name, tensor in inputs.items():
        if tensor is not None:
            torch._check(tensor.shape[0] == ids.shape[0])
            if name != "attention_mask":
                torch._check(tensor.shape[1] == ids.shape[1])


def _positions(ids: Any, start: Any) -> Any:
    positions = torch.arange(start, start + ids.shape[1], device=ids.device)
    return positions.expand_as(ids)


@contextmanager
def _masking_single_tokens(model: Any) -> Iterator[None]:
    """transformers takes a single token for a generated one, which is never a pad."""

    def mask(inputs_embeds: Any, attention_mask: Any, **_: Any) -> Any:
        length = inputs_embeds.shape[1]
        return None if attention_mask is None else attention_mask[:, -length:]

    name = "create_recurrent_attention_mask"
    with ExitStack() as stack:
        for source in {sys.modules[type(part).__module__] for part in model.modules()}:
            if name in vars(source):
                stack.enter_context(mock.patch.object(source, name, mask))
        yield


@dataclass(frozen=True)
class Seq2SeqStep:
    """An item of its cache has the layer's own keys and values, then the encoder's.

    The encoder's last position is left out of the cache. So each step projects the
    positions that the cache lacks, and the first step is like any other.
    """

    layouts: tuple[CacheLayout, CacheLayout] | None
    encoder_output: type

    def __call__(
        self,
        model: Any,
        encoder_hidden_states: Any,
        past_key_values: Any = None,
        **inputs: Any,
    ) -> Any:
        ids, mask = inputs["decoder_input_ids"], inputs.get("attention_mask")
        _tie(ids, inputs)
        torch._check(encoder_hidden_states.shape[0] == ids.shape[0])
        if mask is not None:
            torch._check(mask.shape[1] == encoder_hidden_states.shape[1])
        if self.layouts is None:
            encoded = self.encoder_output(last_hidden_state=encoder_hidden_states)
            return _named(
                model(
                    **inputs, encoder_outputs=encoded, use_cache=False, return_dict=True
                )
            )
        from transformers import DynamicCache, EncoderDecoderCache

        own, cross = self.layouts
        items = past_key_values or self.empty(ids)
        decoders, encoders = [x[:2] for x in items], [x[2:] for x in items]
        own.tie(decoders, ids)
        cross.tie(encoders, ids)
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        cache.self_attention_cache = own.cache(decoders)
        cache.cross_attention_cache = cross.cache(encoders, keeps_last=False)
        cache.is_updated = {}
        cached = cross.length(encoders)
        sizes = [cached, encoder_hidden_states.shape[1] - cached]
        _, rest = encoder_hidden_states.split(sizes, 1)
        encoded = self.encoder_output(last_hidden_state=rest)
        output = model(
            **inputs,
            encoder_outputs=encoded,
            cache=cache,
            use_cache=True,
            return_dict=True,
        )
        pairs = zip(
            own.items(cache.self_attention_cache),
            cross.items(cache.cross_attention_cache),
        )
        return _named(output, past_key_values=[(*a, *b) for a, b in pairs])

    def empty(self, ids: Any) -> Items:
        own, cross = (layout.empty(ids) for layout in self.layouts or ())
        return [(*a, *b) for a, b in zip(own, cross)]

    @property
    def fillers(self) -> dict[str, Callable[..., Any]]:
        return {
            "past_key_values": lambda decoder_input_ids: self.empty(decoder_input_ids),
            "attention_mask": lambda decoder_input_ids, encoder_hidden_states: decoder_input_ids.new_ones(
                encoder_hidden_states.shape[:2]
            ),
        }


def encode(model: Any, **inputs: Any) -> Any:
    if inputs.get("attention_mask") is not None:
        for sizes in zip(inputs["attention_mask"].shape, inputs["input_ids"].shape):
            torch._check(sizes[0] == sizes[1])
    return model.get_encoder()(**inputs, return_dict=True).last_hidden_state


def _named(output: Any, **more: Any) -> dict[str, Any]:
    return {key: output[key] for key in ("loss", "logits") if key in output} | more
