"""A generator's package gives the tokens of transformers' `generate`."""

import copy
import itertools

import paddle
import pytest
import torch
import transformers
from support.command_line import in_this_process
from support.conversions import assert_same, import_package, to_paddle
from support.tiny_transformers import converted, prompt, same_tokens, tiny

import x2gen

OPTIONS = [
    {},
    {"repetition_penalty": 1.4},
    {"no_repeat_ngram_size": 2},
    {"eos_token_id": list(range(3, 30)), "min_new_tokens": 3},
    {"eos_token_id": list(range(3, 30)), "min_length": 7, "pad_token_id": 2},
    {
        "forced_bos_token_id": 7,
        "forced_eos_token_id": 3,
        "begin_suppress_tokens": list(range(8, 60)),
    },
    {"suppress_tokens": [*range(20, 70), 500], "use_cache": False},
    {"bad_words_ids": [[3], *map(list, itertools.product(range(100), range(40, 90)))]},
]
SEARCHES = [
    {},
    {"num_beams": 3},
    {"num_beams": 2, "early_stopping": True, "num_return_sequences": 2},
    {"num_beams": 3, "early_stopping": "never", "length_penalty": 0.5},
]


@pytest.fixture(scope="module")
def decoder():
    model = tiny("mistral", sliding_window=4, num_key_value_heads=1)
    return model, converted(model)


@pytest.fixture(scope="module")
def seq2seq():
    model = tiny("bart", transformers.AutoModelForSeq2SeqLM)
    return model, converted(model)


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
def test_a_decoder_gives_the_same_tokens_beyond_its_window(decoder, options):
    same_tokens(*decoder, prompt(1, 1), **options)
    for search in SEARCHES:
        same_tokens(*decoder, prompt(3, 6), **options, **search)


@pytest.mark.parametrize("search", SEARCHES[:3], ids=str)
def test_an_encoder_decoder_gives_the_same_tokens(seq2seq, search):
    same_tokens(*seq2seq, prompt(1, 1), **search)
    same_tokens(*seq2seq, prompt(3, 6), **search, **OPTIONS[5])
    for start in (1, 9):
        given = torch.tensor([[start, 20], [start, 30]])
        same_tokens(*seq2seq, prompt(2, 4), decoder_input_ids=given, **search)


def test_pads_and_the_length_are_found_as_transformers_finds_them(decoder):
    ids = prompt(3, 5)["input_ids"]
    assert_same(decoder[1].generate(to_paddle(ids)), decoder[0].generate(ids))


@pytest.mark.parametrize(
    "options",
    [{"top_k": 5, "temperature": 2.0}, {"top_p": 0.6, "top_k": 0}, {"min_p": 0.3}],
    ids=str,
)
def test_samples_follow_the_same_distribution(decoder, options):
    model, package = decoder
    ids, options = torch.tensor([[11, 12]]), options | {"do_sample": True}
    scores = model.generate(
        ids,
        max_new_tokens=1,
        output_scores=True,
        return_dict_in_generate=True,
        **options,
    ).scores
    chances = scores[0][0].softmax(0)
    paddle.seed(0)
    drawn = package.generate(
        to_paddle(ids), None, 1, num_return_sequences=2000, **options
    )
    shares = torch.tensor(drawn[:, -1].tolist()).bincount(minlength=100) / 2000
    assert torch.equal(shares > 0, chances > 0)
    torch.testing.assert_close(shares, chances, rtol=0, atol=0.04)


def test_an_option_that_is_not_supported_raises_by_name(decoder):
    with pytest.raises(NotImplementedError, match="typical_p"):
        decoder[1].generate(paddle.to_tensor([[5]]), typical_p=0.9)


def test_forward_takes_its_own_cache_and_gives_a_loss(decoder):
    model, package = decoder
    ids = prompt(1, 9)["input_ids"]
    want = model(ids, labels=ids)
    first = package(to_paddle(ids[:, :3]))
    assert first.loss is None and list(first) == ["logits", "past_key_values"]
    assert len(first.past_key_values) == model.config.num_hidden_layers
    rest = package(to_paddle(ids[:, 3:]), past_key_values=first.past_key_values)
    assert_same(paddle.concat([first[0], rest["logits"]], 1), want.logits)
    cache, new = first.past_key_values, to_paddle(ids[:, 3:])
    with pytest.raises(ValueError, match="an item for each layer|too many values"):
        package(new, past_key_values=[*cache, cache[0]])
    with pytest.raises(ValueError, match=r"attention_mask.shape\[1\] == "):
        package(new, paddle.ones_like(new), past_key_values=cache)
    assert_same(package(to_paddle(ids), logits_to_keep=2).logits, want.logits[:, -2:])
    assert_same(package(to_paddle(ids), labels=to_paddle(ids)).loss, want.loss)


def test_a_tied_head_is_a_linear_layer_and_trains_with_its_table():
    model = tiny("llama", tie_word_embeddings=True, pad_token_id=0)
    package, batch = converted(model), prompt(3, 5)
    assert type(package.lm_head) is paddle.nn.Linear
    same_tokens(model, package, batch)
    batch["labels"] = batch["input_ids"]
    model(**batch).loss.backward()
    package(**to_paddle(batch)).loss.backward()
    table = package.model.embed_tokens
    assert_same(table.weight.grad, model.lm_head.weight.grad.T)
    for ids in (torch.tensor(7), torch.tensor([7, 0]), torch.zeros(2, 0).long()):
        assert_same(table(to_paddle(ids)), model.model.embed_tokens(ids))
    for outside in (-1, 100):
        with pytest.raises((ValueError, IndexError)):
            table(paddle.to_tensor([outside]))


def test_an_encoder_decoder_trains_on_labels_alone(seq2seq):
    model, package = seq2seq
    batch = prompt(2, 5) | {"labels": torch.tensor([[7, 8, 9], [10, 3, -100]])}
    want, got = model(**batch).loss, package(**to_paddle(batch)).loss
    assert_same(got, want)
    for loss in (want, got):
        loss.backward()
    weights = (m.model.encoder.layernorm_embedding.weight for m in (package, model))
    assert_same(*(weight.grad for weight in weights))


@pytest.mark.sweep
def test_a_recurrent_model_with_experts_and_settings_of_its_own():
    model = tiny("qwen3_5_moe_text", layer_types=["linear_attention", "full_attention"])
    model.generation_config.update(max_new_tokens=4, num_beams=2, guidance_scale=2.0)
    before = copy.deepcopy(model.generation_config)
    package, batch = converted(model), prompt(3, 5)
    assert model.generation_config == before
    with pytest.raises(NotImplementedError, match="guidance_scale=2.0"):
        package.generate(**to_paddle(batch))
    want = model.generate(**batch, guidance_scale=None)
    assert_same(package.generate(**to_paddle(batch), guidance_scale=None), want)
    assert_same(package(**to_paddle(batch)).logits, model(**batch).logits, 1e-3)


@pytest.mark.sweep
def test_a_speech_model_generates_after_its_prompt(tmp_path):
    tokens = dict.fromkeys(
        ["pad_token_id", "bos_token_id", "decoder_start_token_id"], 1
    )
    kind = transformers.AutoModelForSpeechSeq2Seq
    model = tiny("whisper", kind, max_source_positions=6, eos_token_id=3, **tokens)
    x2gen.convert(model, tmp_path / "package")
    with in_this_process():
        report = x2gen.verify(model, tmp_path / "package")
    assert report.ok and any(call.startswith("generate(") for call in report.inputs)
    with pytest.raises(ValueError, match="decoder_input_ids"):
        import_package(tmp_path / "package").load().generate(paddle.ones([1, 80, 12]))


def test_a_model_that_generates_in_its_own_way_is_refused(tmp_path):
    class Reversing(transformers.MistralForCausalLM):
        def prepare_inputs_for_generation(self, input_ids, **inputs):
            return super().prepare_inputs_for_generation(99 - input_ids, **inputs)

    with pytest.raises(x2gen.ConversionError, match="generate cannot be converted"):
        x2gen.convert(Reversing(tiny("mistral").config), tmp_path / "package")
