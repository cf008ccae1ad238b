"""A model's generation settings, as the defaults of the package's `generate`."""

from __future__ import annotations

from typing import Any

_TOKENS = "int | list[int] | None"
# Each with its annotation, and transformers' default.
_SUPPORTED = {
    "max_new_tokens": ("int | None", None),
    "max_length": ("int | None", None),
    "min_new_tokens": ("int | None", None),
    "min_length": ("int | None", None),
    "num_return_sequences": ("int", 1),
    "use_cache": ("bool", True),
    "num_beams": ("int", 1),
    "length_penalty": ("float", 1.0),
    "early_stopping": ("bool | str", False),
    "renormalize_logits": ("bool", False),
    "do_sample": ("bool", False),
    "temperature": ("float | None", 1.0),
    "top_k": ("int | None", 50),
    "top_p": ("float | None", 1.0),
    "min_p": ("float | None", None),
    "repetition_penalty": ("float | None", 1.0),
    "no_repeat_ngram_size": ("int | None", None),
    "bad_words_ids": ("list[list[int]] | None", None),
    "suppress_tokens": ("list[int] | None", None),
    "begin_suppress_tokens": ("list[int] | None", None),
    "forced_bos_token_id": ("int | None", None),
    "forced_eos_token_id": (_TOKENS, None),
    "bos_token_id": ("int | None", None),
    "eos_token_id": (_TOKENS, None),
    "pad_token_id": ("int | None", None),
    "decoder_start_token_id": ("int | None", None),
}
# These say how transformers computes, and change no token.
_IDLE = """transformers_version _from_model_config cache_config max_cache_len
    compile_config disable_compile prefill_chunk_size num_assistant_tokens
    num_assistant_tokens_schedule assistant_confidence_threshold assistant_lookbehind
    target_lookbehind""".split()


def defaults(config: Any) -> list[tuple[str, str, Any]]:
    """Each option's name, annotation and default."""
    own = config.to_dict()
    return [
        (name, annotation, usual if own.get(name) is None else own[name])
        for name, (annotation, usual) in _SUPPORTED.items()
    ]


def unsupported(config: Any) -> dict[str, Any]:
    """Entries that transformers does not define are for a model's own `generate`."""
    own, usual = config.to_dict(), config._get_default_generation_params()
    if own.get("cache_implementation") != "quantized":
        own.pop("cache_implementation", None)
    return {
        name: own[name]
        for name in type(config)().to_dict()
        if name not in (*_SUPPORTED, *_IDLE)
        and own.get(name) not in (None, False, usual.get(name))
    }
