"""Models that are only called, and models from a folder."""

import re
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from support.command_line import as_json, edit, x2gen
from support.conversions import assert_same, import_package, to_paddle
from support.tiny_transformers import converted, prompt, tiny


def test_a_classifier_keeps_its_keywords_its_named_outputs_and_its_loss():
    model = tiny("bert", transformers.AutoModelForSequenceClassification, num_labels=3)
    package, batch = converted(model), prompt(4, 5)
    assert model.config.problem_type is None
    batch |= {"token_type_ids": batch["input_ids"] % 2}
    labels = {"labels": torch.tensor([0, 2, 1, 1])}
    for call in (batch, batch | labels, {"input_ids": batch["input_ids"][:1, :1]}):
        got, want = package(**to_paddle(call)), model(**call)
        assert_same(dict(got), dict(want))
        assert got.logits is got["logits"] is got[-1]


def test_a_vision_model_needs_no_example():
    model = tiny("vit", transformers.AutoModel, image_size=8, patch_size=4)
    images = torch.randn(1, 3, 8, 8)
    got = converted(model)(pixel_values=to_paddle(images))
    assert_same(dict(got), dict(model(images)))


@pytest.mark.sweep
def test_an_example_decides_the_arguments():
    model = tiny("mistral", transformers.AutoModel)
    example = transformers.BatchEncoding(prompt(1, 4) | {"output_hidden_states": True})
    call = prompt(2, 6) | {"output_hidden_states": True}
    got = converted(model, example)(**to_paddle(call))
    assert_same(got.hidden_states, model(**call).hidden_states)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["The", "weather", "today", "is", *(f"word{n}" for n in range(96))]
    table = tokenizers.models.WordLevel({w: 99 - n for n, w in enumerate(words)})
    tokenizer = tokenizers.Tokenizer(table)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)
    model = tiny("llama")
    for part in (model, tokenizer):
        part.save_pretrained("saved")
    return model, tokenizer


def test_a_folder_converts_to_text_in_and_text_out(saved, capsys):
    model, tokenizer = saved
    report = as_json("convert", "saved", "-o", "package")
    assert report["ok"] and any(c.startswith("generate(") for c in report["inputs"])
    readme = Path("package/README.md").read_text()
    code = re.search(r"(?s)```python\n(import paddle\nfrom tok.*?)```", readme)[1]
    package = import_package(Path("package")).load()
    exec(code.replace("this_folder", "package"), {"model": package})
    ids = tokenizer("The weather today is", return_tensors="pt").input_ids
    want = tokenizer.decode(model.generate(ids, max_new_tokens=20)[0])
    assert capsys.readouterr().out.splitlines()[-1] == want
    edit(Path("package/generation.py"), "scores.argmax(1)", "scores.argmin(1)")
    assert as_json("verify", "saved", "package", status=1)["verdict"] == "mismatched"


def test_weights_that_a_folder_lacks_are_refused(saved):
    edit(Path("saved/config.json"), "ForCausalLM", "ForSequenceClassification")
    assert "score.weight" in x2gen("convert", "saved", "-o", "p", status=1).output
