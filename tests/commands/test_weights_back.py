"""Weights that were trained in Paddle go back into the original module."""

import json
import pickle

import paddle
import pytest
import safetensors.torch
import torch
from support.command_line import contents, x2gen
from support.conversions import assert_same, import_package, new_folder, save, to_paddle
from torch import nn

from x2gen import convert

IDS = torch.tensor([[1, 5, 2, 7], [3, 3, 0, 8]])


class Tagger(nn.Module):
    def __init__(self, classes=3):
        super().__init__()
        self.words = nn.Embedding(9, 4)
        self.register_buffer("places", torch.arange(4.0), persistent=False)
        self.register_buffer("gain", torch.rand(4))
        self.norm, self.lstm = nn.BatchNorm1d(4), nn.LSTM(4, 4, batch_first=True)
        self.norm.num_batches_tracked += 7
        self.full = self.again = nn.Linear(4, 4)
        self.decoder = nn.Linear(4, 9, bias=False)
        self.decoder.weight = self.words.weight
        self.head, self.unused = nn.Linear(9, classes), nn.Linear(2, 3)

    def forward(self, ids):
        x = self.norm(self.words(ids) * self.gain + self.places)
        return self.head(self.decoder(self.again(self.full(self.lstm(x)[0]))))


SOURCES = {
    "live": lambda model: (model, (IDS,)),
    "scripted live": lambda model: (model, None),
    "exported": lambda model: (torch.export.export(model, (IDS,)), None),
    "file": lambda model: (save(model), None),
}


def package_of(kind):
    model, folder = Tagger().eval(), new_folder() / "package"
    source, example = SOURCES[kind](model)
    convert(source, folder, example)
    return model, folder


def trained(folder, file):
    package = import_package(folder)
    model = package.load()
    model.train()
    model(to_paddle(IDS)).square().mean().backward()
    paddle.optimizer.SGD(0.5, parameters=model.parameters()).step()
    model.eval()
    package.save(model, file)
    return model


def assert_loads(state, tuned, classes=3):
    model = Tagger(classes).eval()
    model.load_state_dict(state)
    assert_same(tuned(to_paddle(IDS)), model(IDS))


@pytest.fixture(scope="module")
def scripted():
    return package_of("file")


@pytest.mark.parametrize("kind", ["live", "scripted live", "exported"])
def test_the_original_loads_it_strictly(kind, tmp_path):
    original, package = package_of(kind)
    entries = json.loads((package / "x2gen.json").read_text())["weights"]
    named = {key for key, entry in entries.items() if entry["in_checkpoint"]}
    assert named == original.state_dict().keys()
    for theirs, ours in [("a.pt", "a.safetensors"), ("b.safetensors", "b.pdparams")]:
        tuned, back = trained(package, tmp_path / ours), tmp_path / theirs
        said = x2gen("weights", tmp_path / ours, package, "--to-torch", back).stdout
        assert "--like" not in said
        read = torch.load if back.suffix == ".pt" else safetensors.torch.load_file
        assert_loads(read(back), tuned)
        assert read(back)["norm.num_batches_tracked"] in (7, 8)  # if Paddle counts


def test_like_gives_the_keys_of_torchscript(scripted, tmp_path):
    original, package = scripted
    file, like, back = tmp_path / "a.safetensors", tmp_path / "like", tmp_path / "back"
    tuned = trained(package, file)
    state = {f"module.{k}": v for k, v in original.state_dict().items()}
    del state["module.decoder.weight"]
    torch.save({"model": state | {"module.new": IDS}}, like)
    command = "weights", file, package, "--to-torch", back
    assert "--like" in x2gen(*command).stdout and "places" in torch.load(back)
    assert "module.new" in x2gen(*command, "--like", like).stdout
    state = {k.removeprefix("module."): v for k, v in torch.load(back).items()}
    assert state.pop("new").equal(IDS)
    assert_loads(state, tuned)
    torch.save(nn.Linear(2, 2).state_dict(), like)
    assert "head.bias" in x2gen(*command, "--like", like, status=1).stderr


def test_a_new_head_goes_back_and_other_changes_are_listed(scripted, tmp_path):
    original, folder = scripted
    package, file = import_package(folder), tmp_path / "a.pdparams"
    model = package.load()
    model.head = paddle.nn.Linear(9, 5)
    package.save(model, file)
    torch.save(original.state_dict(), tmp_path / "like")
    flags = "--to-torch", tmp_path / "back", "--like", tmp_path / "like"
    assert "head.weight is [5, 9]" in x2gen("weights", file, folder, *flags).stdout
    assert_loads(torch.load(tmp_path / "back"), model, classes=5)
    model.places += 1
    package.save(model, file)
    assert "has them:\n  places" in x2gen("weights", file, folder, *flags).stdout
    model.head = paddle.nn.Sequential(model.head)
    package.save(model, file)
    error = x2gen("weights", file, folder, *flags, status=1).stderr
    assert "extra: head.0.bias" in error and "missing: head.bias" in error


def test_nothing_is_lost_on_the_way_back(scripted, tmp_path):
    original, package = scripted
    own, theirs, before = (
        package / "model.safetensors",
        tmp_path / "a",
        contents(package),
    )
    torch.save(original.state_dict(), theirs)
    data = theirs.read_bytes()
    x2gen("weights", own, package, "--to-torch", own, status=2)
    x2gen("weights", own, package, "--to-torch", package / "model.py", status=1)
    x2gen("weights", own, package, "--to-torch", theirs, "--like", theirs, status=2)
    x2gen("weights", own, package, "--like", theirs, status=2)
    again = x2gen("weights", theirs, package, "--to-torch", tmp_path / "b", status=1)
    assert "PyTorch's already" in again.stderr
    assert "kept" in x2gen("weights", own, package, "--to-torch", theirs).stdout
    assert (tmp_path / "a.orig").read_bytes() == data and contents(package) == before


def test_pdparams_go_into_the_package_and_run_no_code(scripted, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    package, file = scripted[1], tmp_path / "a.pdparams"
    tuned, output = trained(package, file), tmp_path / "out.safetensors"
    paddle.save({"model": tuned.state_dict(), "epoch": 3}, str(file))
    x2gen("weights", file, package, "-o", output)
    ids = to_paddle(IDS)
    assert import_package(package).load(output)(ids).equal_all(tuned(ids))
    file.write_bytes(pickle.dumps({"hook": Trap()}))
    assert "never unpickled" in x2gen("weights", file, package, status=1).stderr
    assert not (tmp_path / "ran").exists()


def test_a_quantised_model_has_no_way_back(tmp_path):
    model = nn.Sequential(nn.LayerNorm(3), nn.Linear(3, 2)).eval()
    convert(save(torch.ao.quantization.quantize_dynamic(model)), tmp_path / "small")
    flags = tmp_path / "small", "--to-torch", tmp_path / "back"
    assert "quantised" in x2gen("weights", flags[0], *flags, status=1).stderr
