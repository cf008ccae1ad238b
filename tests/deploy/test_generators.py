"""A generator exports with no flags, and its README's loop gives transformers' tokens."""

import re
from pathlib import Path

import paddle
import pytest
import torch
import transformers
from support.command_line import x2gen
from support.tiny_transformers import tiny

from x2gen import convert

sweep = pytest.mark.sweep


@pytest.fixture
def served(tmp_path, monkeypatch):
    def follow_readme(model):
        monkeypatch.chdir(tmp_path)
        convert(model, "this_folder")
        readme = (tmp_path / "this_folder" / "README.md").read_text()
        command, code = re.findall(
            r"(?s)```\w+\n(.*?)```", readme.split("## Deploy")[1]
        )
        assert "--input" not in command
        x2gen(*command.split()[1:])
        names = {}
        exec(code, names)
        follow_readme.names = names
        return names["generate"]

    return follow_readme


@pytest.mark.parametrize(
    "name",
    ["gpt2", *(pytest.param(name, marks=sweep) for name in ("llama", "mamba"))],
)
def test_a_decoder(served, name):
    small = {"n_layer": 1, "n_embd": 16, "n_head": 2, "n_inner": 2048}
    model = tiny(name, **small if name == "gpt2" else {})
    generate = served(model)
    for prompt in ([7], [9, 41, 12, 60, 33]):
        want = model.generate(torch.tensor([prompt]), max_new_tokens=8)
        assert generate(prompt, 8, stops=[3]) == want[0].tolist()
    if name == "gpt2":
        assert '"1.fc"' in Path("deployed/model.json").read_text()
        step, one = served.names["step"], paddle.ones([1, 1], "int64")
        given = dict.fromkeys(("input_ids", "attention_mask", "position_ids"), one)
        given |= served.names["empty"]
        # Each would broadcast, were it not checked.
        for shape in ([2, 1], [1, 2]):
            with pytest.raises(ValueError, match="(?i)reshape"):
                step(given | {"position_ids": one.expand(shape)})


@sweep
@pytest.mark.parametrize("name", ["bart", "t5"])
def test_an_encoder_and_a_decoder(served, name):
    small = (
        {"num_layers": 1, "num_decoder_layers": 1, "d_ff": 16} if name == "t5" else {}
    )
    model = tiny(name, transformers.AutoModelForSeq2SeqLM, **small)
    source = [[9, 41, 12, 60, 33]]
    want = model.generate(torch.tensor(source), max_new_tokens=8)
    assert served(model)(paddle.to_tensor(source), [1], 8, [3]) == want[0].tolist()


@sweep
def test_speech(served):
    sizes = {"num_mel_bins": 8, "max_source_positions": 10, "pad_token_id": 0}
    model = tiny("whisper", transformers.AutoModelForSpeechSeq2Seq, **sizes)
    sound, prompt = torch.randn(1, 8, 20), torch.tensor([[1, 7]])
    want = transformers.GenerationMixin.generate(
        model, sound, decoder_input_ids=prompt, max_new_tokens=8
    )
    found = served(model)(paddle.to_tensor(sound.numpy()), [1, 7], 8, [3])
    assert found == want[0].tolist()
