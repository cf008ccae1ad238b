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
    return positions.expand(ids.shape)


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
    """An item of its cache has the layer's own keys and values, then the encoder's."""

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
        encoded = self.encoder_output(last_hidden_state=encoder_hidden_states)
        inputs |= {"encoder_outputs": encoded, "return_dict": True}
        if self.layouts is None:
            return _named(model(**inputs, use_cache=False))
        cache = self._cache(self.layouts, past_key_values, encoder_hidden_states)
        output = model(**inputs, cache=cache, use_cache=True)
        own = self.layouts[0].items(cache.self_attention_cache)
        cross = self.layouts[1].items(cache.cross_attention_cache)
        return _named(output, past_key_values=[(*a, *b) for a, b in zip(own, cross)])

    @staticmethod
    def _cache(layouts: Any, items: Items | None, encoded: Any) -> Any:
        from transformers import DynamicCache, EncoderDecoderCache

        own, cross = layouts
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        if items is None:
            cache.self_attention_cache = own.cache(own.empty(encoded))
            cache.cross_attention_cache = cross.fresh()
        else:
            decoders, encoders = [x[:2] for x in items], [x[2:] for x in items]
            own.tie(decoders, encoded)
            cross.tie(encoders, encoded)
            torch._check(cross.length(encoders) == encoded.shape[1])
            cache.self_attention_cache = own.cache(decoders)
            cache.cross_attention_cache = cross.cache(encoders)
        cache.is_updated = dict.fromkeys(range(len(cross.layers)), items is not None)
        return cache


def encode(model: Any, **inputs: Any) -> Any:
    if inputs.get("attention_mask") is not None:
        for sizes in zip(inputs["attention_mask"].shape, inputs["input_ids"].shape):
            torch._check(sizes[0] == sizes[1])
    return model.get_encoder()(**inputs, return_dict=True).last_hidden_state


def _named(output: Any, **more: Any) -> dict[str, Any]:
    return {key: output[key] for key in ("loss", "logits") if key in output} | more
