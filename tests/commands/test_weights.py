"""A checkpoint that PyTorch trained further goes into a package, and matches."""

import argparse
import copy
import errno
import json
import shutil

import pytest
import safetensors.torch
import torch
from support.command_line import contents, converted, edit, x2gen
from support.conversions import assert_same, import_package, save, to_paddle
from torch import nn

from x2gen.commands import weights

IDS = torch.tensor([[1, 5, 2, 7], [3, 3, 0, 8]])


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(9, 4), nn.Embedding(6, 4)
        self.register_buffer("position_ids", torch.arange(6), persistent=False)
        self.norm = nn.BatchNorm1d(4)
        self.lstm = nn.LSTM(4, 2, 2, batch_first=True, bidirectional=True)
        self.full = nn.Linear(4, 4)  # square, and under a name that Paddle has taken
        self.decoder = nn.Linear(4, 9, bias=False)
        self.decoder.weight = self.words.weight

    def forward(self, ids):
        x = self.words(ids) + self.places(self.position_ids[: ids.size(1)])
        x = self.norm(x.transpose(1, 2)).transpose(1, 2)
        return self.decoder(self.full(self.lstm(x)[0]))


@pytest.fixture(scope="module")
def models():
    """As it was converted, and after more training."""
    torch.manual_seed(0)
    early = Tagger()
    later = copy.deepcopy(early)
    optimiser = torch.optim.Adam(later.parameters(), 0.1)
    for _ in range(3):
        optimiser.zero_grad()
        nn.functional.cross_entropy(later(IDS).transpose(1, 2), IDS).backward()
        optimiser.step()
    return early.eval(), later.eval(), optimiser.state_dict()


def package_of(model, example=None):
    path = save(model, example)
    converted(path, "--no-verify")
    return path.with_name("package")


@pytest.fixture(scope="module")
def original(models):
    return package_of(models[0], (IDS,))


@pytest.fixture
def package(original, tmp_path):
    return shutil.copytree(original, tmp_path / "package")


@pytest.fixture
def state(models):
    return dict(models[1].state_dict())


def carried(held, package, *flags, status=0):
    torch.save(held, package.with_name("checkpoint"))
    return x2gen(
        "weights", package.with_name("checkpoint"), package, *flags, status=status
    )


def refusal(held, package):
    before = contents(package)
    result = carried(held, package, status=1)
    assert contents(package) == before and not result.stdout
    return result.stderr


def assert_matches(package, model, *weights_file, x=IDS):
    loaded = import_package(package).load(*weights_file)
    assert_same(loaded(to_paddle(x)), model(x))


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


@pytest.mark.parametrize("example", [None, (IDS,)], ids=["scripted", "traced"])
def test_a_checkpoint_that_was_trained_further(models, state, example):
    package = package_of(models[0], example)
    edit(package / "model.py", "import paddle", "# A note.\nimport paddle")
    before = contents(package)
    output = carried(state, package).stdout
    assert "keep their values:\n  position_ids\n" in output
    changed = {name for name, data in contents(package).items() if data != before[name]}
    assert changed == {"model.safetensors"}
    assert_matches(package, models[1])
    x2gen("verify", save(models[1], example), package)


def test_the_converted_weights_give_the_same_bytes(models, package):
    before = contents(package)
    carried(models[0].state_dict(), package)
    assert contents(package) == before


def test_new_weights_are_an_edit_and_are_not_verified(models, package, state):
    path = save(models[0], (IDS,))
    x2gen("verify", path, package)
    carried(state, package)
    assert not json.loads((package / "verification.json").read_text())["ok"]
    assert "was edited" in x2gen("convert", path, "-o", package, status=1).stderr


WRAPPINGS = {
    "['state_dict']": lambda s: {"state_dict": s, "epoch": 3, "loss": torch.ones(())},
    "['model']": lambda s: {"ema": {k: v * 0 for k, v in s.items()}, "model": s},
    "['best']['weights']": lambda s: {"best": {"weights": s}},
    "['net']": lambda s: {"net": s, "args": argparse.Namespace(rate=0.1)},
    "without the prefix 'module.'": lambda s: prefixed("module.", s),
    "'module._orig_mod.'": lambda s: {"model": prefixed("module._orig_mod.", s)},
    "float64 to float32": lambda s: {
        k: v.double() if v.is_floating_point() else v for k, v in s.items()
    },
}


@pytest.mark.parametrize("said", WRAPPINGS)
def test_wrappings(models, package, state, said):
    held = WRAPPINGS[said](state) | {"optimiser": models[2]}
    assert said in carried(held, package).stdout
    assert_matches(package, models[1])


def test_a_prefix_that_only_the_package_has(models, state):
    package = package_of(nn.Sequential(models[0]), (IDS,))
    assert "with the prefix '0.'" in carried(state, package).stdout
    assert_matches(package, models[1])
    carried(prefixed("module.", models[0].state_dict()), package)
    assert_matches(package, models[0])


def test_safetensors_hold_a_tied_weight_once(models, package, state):
    del state["words.weight"]
    safetensors.torch.save_file(state, package.with_name("new.bin"))
    x2gen("weights", package.with_name("new.bin"), package)
    assert_matches(package, models[1])


@pytest.mark.parametrize("example", [None, (IDS,)], ids=["scripted", "traced"])
def test_a_torchscript_file(models, package, example):
    assert "keep" not in x2gen("weights", save(models[1], example), package).stdout
    assert_matches(package, models[1])


def test_the_old_format_of_torch_save(models, package, state):
    torch.save(state, package.with_name("old"), _use_new_zipfile_serialization=False)
    x2gen("weights", package.with_name("old"), package)
    assert_matches(package, models[1])


def test_another_output_leaves_the_package_alone(models, package, state, tmp_path):
    before, output = contents(package), tmp_path / "new" / "époque 3.safetensors"
    carried(state, package, "-o", output)
    assert contents(package) == before
    assert_matches(package, models[1], output)
    assert (
        "itself"
        in carried(state, package, "-o", tmp_path / "checkpoint", status=2).stderr
    )
    carried(state, package, "-o", package / "model.py", status=1)
    x2gen("weights", package / "model.safetensors", package, status=2)
    assert contents(package) == before


def test_every_problem_is_listed(package, state):
    del state["full.bias"], state["lstm.weight_hh_l1"]
    state["places.weight"] = torch.ones(7, 4)
    state["norm.bias"] = state["norm.bias"].long()
    state["decoder.weight"] = state["decoder.weight"] + 1
    lines = refusal(prefixed("module.", state) | {"w": IDS}, package).splitlines()
    assert [line.strip() for line in lines[1:-1]] == [
        "missing: lstm.weight_hh_l1",
        "missing: full.bias",
        "extra: w",
        "misshapen: places.weight is [7, 4], not [6, 4]",
        "misshapen: norm.bias is int64, not float32",
        "tied in the package, but different here: words.weight = decoder.weight",
    ]


def test_two_sets_of_weights_that_fit(package, state):
    error = refusal({"student": state, "teacher": state}, package)
    assert "['student'], ['teacher']" in error


def test_objects_are_never_unpickled(models, package, state, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    assert "never unpickled" in refusal({"model": state, "hook": Trap()}, package)
    assert "never unpickled" in refusal(nn.Linear(2, 2), package)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "data, cause",
    [
        (b"", "is damaged"),
        (b"PK\3\4 cut short", "is damaged"),
        (b"\x40\0\0\0\0\0\0\0{cut short", "is damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_wrong_file(package, tmp_path, data, cause):
    (tmp_path / "file").write_bytes(data)
    assert cause in x2gen("weights", tmp_path / "file", package, status=1).stderr


def test_wrong_paths_and_contents(package, state, tmp_path):
    assert "no tensors by name" in refusal([IDS], package)
    for path in (tmp_path / "absent", tmp_path):
        assert "cannot read" in x2gen("weights", path, package, status=1).stderr
    assert "not a package" in carried(state, tmp_path / "absent", status=1).stderr


def test_a_full_disk(package, state, monkeypatch):
    def failing(path, *contents):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(weights, "write_safetensors", failing)
    assert "free some space" in refusal(state, package)


def test_a_package_without_its_weights_file(models, package, state):
    (package / "model.safetensors").unlink()
    assert "missing: position_ids" in refusal(state, package)
    carried(state | {"position_ids": torch.arange(6)}, package)
    assert_matches(package, models[1])


def test_frozen_and_quantised_models_are_refused():
    model = nn.Sequential(nn.LayerNorm(3), nn.Linear(3, 2)).eval()
    frozen = package_of(torch.jit.freeze(torch.jit.script(model)))
    assert "frozen" in refusal(model.state_dict(), frozen)
    small = torch.ao.quantization.quantize_dynamic(model)
    package = package_of(small)
    assert "quantised" in refusal(small.state_dict(), package)
    assert "quantised" in x2gen("weights", save(small), package, status=1).stderr


class Unusual(nn.Module):
    def __init__(self):
        super().__init__()
        self.wave = nn.Parameter(torch.randn(3, dtype=torch.complex64))
        self.gain = nn.Parameter(torch.randn(3).bfloat16())
        self.level = nn.Parameter(torch.randn(()))
        self.register_buffer("nothing", torch.ones(0))
        self.offset = torch.randn(3)

    def forward(self, x):
        return x * self.wave, self.gain.float() * self.level + self.offset


def test_unusual_tensors_and_plain_attributes():
    early, later, x = Unusual(), Unusual(), torch.randn(3)
    package = package_of(early)
    x2gen("weights", save(later), package)
    assert_matches(package, later, x=x)
    assert "keep their values: offset" in carried(early.state_dict(), package).stdout
    early.offset = later.offset
    assert_matches(package, early, x=x)


def test_an_exported_file(models, package, tmp_path):
    torch.export.save(torch.export.export(models[1], (IDS,)), tmp_path / "new.pt2")
    assert "keep" not in x2gen("weights", tmp_path / "new.pt2", package).stdout
    assert_matches(package, models[1])


@pytest.mark.parametrize(
    "stem, suffix, write",
    [
        ("model", "safetensors", safetensors.torch.save_file),
        ("pytorch_model", "bin", torch.save),
    ],
)
def test_a_sharded_set(models, package, state, tmp_path, stem, suffix, write):
    shards = [tmp_path / f"{stem}-0000{n}-of-00002.{suffix}" for n in (1, 2)]
    places = {key: shards[n % 2].name for n, key in enumerate(state)}
    for shard in shards:
        write(
            {k: v.clone() for k, v in state.items() if places[k] == shard.name}, shard
        )
    index = tmp_path / f"{stem}.{suffix}.index.json"
    index.write_text(json.dumps({"weight_map": places}))
    for given in (tmp_path, index, shards[1]):
        x2gen("weights", given, package, "-o", tmp_path / "out")
        assert_matches(package, models[1], tmp_path / "out")
    x2gen("weights", index, package, "-o", shards[1], status=2)
    shards[1].unlink()
    assert shards[1].name in x2gen("weights", index, package, status=1).stderr


def test_a_transformers_folder(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = dict(hidden_size=8, num_attention_heads=2, intermediate_size=8)
    config = transformers.BertConfig(vocab_size=9, num_hidden_layers=1, **sizes)

    class Logits(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = transformers.BertForMaskedLM(config)

        def forward(self, ids):
            return self.inner(ids).logits

    package, later = package_of(Logits().eval(), (IDS,)), Logits().eval()
    later.inner.save_pretrained(tmp_path / "shards", max_shard_size="9KB")
    x2gen("weights", tmp_path / "shards", package, "-o", tmp_path / "out")
    assert_matches(package, later, tmp_path / "out")
    # Older checkpoints have names that transformers changes while it loads them.
    later.inner.config.save_pretrained(tmp_path / "old")
    state = later.inner.state_dict().items()
    state = {k.replace("LayerNorm.weight", "LayerNorm.gamma"): v for k, v in state}
    torch.save(state, tmp_path / "old" / "pytorch_model.bin")
    x2gen("weights", tmp_path / "old", package)
    assert_matches(package, later)
