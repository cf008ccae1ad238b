"""Models from the hub, each converted by one command."""

import pytest
import torch
import transformers
from support.command_line import as_json
from support.conversions import assert_same, import_package, to_paddle
from support.tiny_transformers import same_tokens

from x2gen.capture.transformers.loading import load_pretrained

pytestmark = pytest.mark.sweep
TEXTS = [
    "translate English to German: The house is wonderful.",
    "The capital of France",
]


def from_hub(name, folder):
    assert as_json("convert", f"hf:{name}", "-o", folder / "package")["ok"]
    assert (folder / "package/extra/tokenizer.json").is_file()
    return load_pretrained(name), import_package(folder / "package").load()


@pytest.mark.parametrize(
    "name",
    [
        "distilbert/distilgpt2",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "google-t5/t5-small",
    ],
)
def test_a_generator_gives_the_same_tokens(name, tmp_path):
    pair = from_hub(name, tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    same_tokens(*pair, batch, max_new_tokens=16)
    same_tokens(*pair, batch, num_beams=3, no_repeat_ngram_size=2)


def test_whisper_gives_the_same_tokens_after_its_prompt(tmp_path):
    model, package = from_hub("openai/whisper-tiny", tmp_path)
    processor = transformers.AutoProcessor.from_pretrained("openai/whisper-tiny")
    sound = torch.sin(torch.arange(32000) ** 1.3 / 100).numpy()
    features = processor(sound, sampling_rate=16000, return_tensors="pt").input_features
    start = "<|startoftranscript|> <|en|> <|transcribe|> <|notimestamps|>".split()
    prompt = torch.tensor([processor.tokenizer.convert_tokens_to_ids(start)])
    want = model.generate(features, language="en", task="transcribe", max_new_tokens=12)
    with pytest.raises(ValueError, match="decoder_input_ids"):
        package.generate(to_paddle(features))
    got = package.generate(to_paddle(features), 12, to_paddle(prompt))
    end = model.generation_config.eos_token_id
    assert [t for t in got[0, 4:].tolist() if t != end] == want[0].tolist()


def test_the_sentiment_classifier_keeps_all_its_dropouts(tmp_path, monkeypatch):
    import paddle

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model, package = from_hub(name, tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batch = dict(tokenizer(TEXTS, padding=True, return_tensors="pt"))
    batch.pop("token_type_ids", None)
    assert_same(package(**to_paddle(batch)).logits, model(**batch).logits)
    rates = []

    def dropout(x, p, *args, training=True, **keywords):
        rates.extend([p] * training)
        return x

    monkeypatch.setattr(paddle.nn.functional, "dropout", dropout)
    package.train()
    package(**to_paddle(batch))
    assert sorted(rates) == [0.1] * 13 + [0.2]
