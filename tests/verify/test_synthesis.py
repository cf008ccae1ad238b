"""Inputs are found from the file alone."""

import re
from typing import Dict, List, NamedTuple, Optional, Tuple

import numpy as np
import pytest
import safetensors.torch
import torch
from support.command_line import converted, x2gen
from support.conversions import from_text, new_folder, save
from torch import Tensor, nn


def inputs_of(path, *flags):
    report = converted(path, *flags)
    assert report["verdict"] == "verified", report["reason"]
    return [call.removeprefix("forward(")[:-1] for call in report["inputs"]]


def bare_trace(model, *example):
    return save(torch.jit.trace(model.eval(), example, _store_inputs=False))


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(11, 4), nn.Linear(4, 2)

    def forward(self, ids, keep):
        scores = self.words(ids).sum(-1).masked_fill(keep == 0, -1e4)
        return self.head(self.words(ids) * scores.softmax(-1).unsqueeze(-1))


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(7, 1)

    def forward(self, state, action):
        return self.head(torch.cat([state, action], 1))


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(5, 6, 2), nn.Linear(6, 3)
        self.register_buffer("h", torch.zeros(2, 1, 6))
        self.register_buffer("c", torch.zeros(2, 1, 6))

    def forward(self, x):
        out, (h, c) = self.lstm(x.unsqueeze(0), (self.h, self.c))
        self.h[:] = h
        self.c[:] = c
        return self.head(out.squeeze(0))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(5, 6, batch_first=True)

    def forward(self, x, state: Tuple[Tensor, Tensor]):
        return self.lstm(x, state)


class Pair(NamedTuple):
    low: Tensor
    scale: float


class Structured(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 2)

    def forward(
        self,
        batch: Dict[str, Tensor],
        extra: List[Tensor],
        pair: Pair,
        bias: Optional[Tensor],
        mode: str,
        repeat: int = 2,
    ):
        assert mode == "sum"
        total = self.head(batch["obs"]).sum() + extra[2].sum() * repeat
        total = total + pair.low.sum() * pair.scale
        return total if bias is None else total + bias.sum()


def test_a_trace_starts_from_its_stored_shapes():
    path = save(nn.Conv2d(2, 3, 3), (torch.randn(1, 2, 10, 12),))
    assert inputs_of(path) == ["input=1x2x10x12:float32", "input=2x2x18x20:float32"]


def test_channels_come_from_the_first_convolution():
    model = nn.Sequential(nn.ReLU(), nn.Conv1d(6, 2, 3, groups=2)).double()
    path = bare_trace(model, torch.randn(1, 6, 9).double())
    assert inputs_of(path) == ["input=2x6x512:float64", "input=1x6x384:float64"]


def test_a_side_is_worked_out_from_the_width_after_flattening():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(2 * 43 * 43, 1))
    assert inputs_of(save(model))[0] == "input=2x1x45x45:float32"


def test_ids_and_their_mask():
    ids = torch.ones(1, 3).long()
    assert inputs_of(bare_trace(Text(), ids, ids.clone())) == [
        "ids=2x8:int64, keep=2x8:int64",
        "ids=1x11:int64, keep=1x11:int64",
    ]


def test_what_is_given_wins_and_the_rest_follows():
    assert inputs_of(save(Text()), "--input", "ids=3,5") == [
        "ids=3x5:int64, keep=3x5:int64"
    ]


def test_concatenated_arguments_share_a_width():
    assert inputs_of(save(Critic()))[0] == "state=2x4:float32, action=2x3:float32"


def test_lengths_and_indices():
    class Packed(Recurrent):
        def forward(self, x, lengths, rows):
            packed = nn.utils.rnn.pack_padded_sequence(x, lengths, True, False)
            return self.lstm(packed)[1][0][0][rows]

    first = inputs_of(save(Packed()))[0]
    assert first == "x=2x8x5:float32, lengths=2:int64, rows=2:int64"


def test_a_recurrent_state():
    assert inputs_of(save(Recurrent()))[0] == (
        "x=2x8x5:float32, state=(1x2x6:float32, 1x2x6:float32)"
    )


def test_a_stateful_model_is_called_several_times():
    report = converted(save(Policy().eval()))
    assert report["ok"] and report["stateful"]
    assert report["inputs"] == ["forward(x=1x5:float32)"] * 3


def test_containers_optionals_and_plain_values():
    first = inputs_of(save(Structured()))[0]
    assert first.startswith("batch={'obs': 2x5:float32}, extra=[2x5:float32, 2x5:f")
    assert first.endswith("pair=(2x5:float32, 0.5), bias=2x5:float32, mode='sum'")


def test_parts_of_containers_can_be_given():
    flags = "batch.obs=4x5 extra=1 extra=2 extra=3 pair.scale=2 bias=None repeat=5"
    first = inputs_of(save(Structured()), *(f"--input={f}" for f in flags.split()))[0]
    assert "{'obs': 4x5:float32}, extra=[1:float32, 2:float32, 3:float32]" in first
    assert first.endswith("2.0), bias=None, mode='sum', repeat=5")


def test_an_endless_loop_and_nan_lead_to_positive_inputs(monkeypatch):
    from x2gen.verify import script_reference

    monkeypatch.setattr(script_reference, "_MAX_ITERATIONS", 50)
    loop = "def f(x):\n  while bool(x.min() < 9):\n    x = x * 2\n  return x"
    assert inputs_of(save(from_text(loop)))
    report = converted(save(from_text("def f(x):\n  return (x - 0.05).log().sum()")))
    assert report["ok"]


def test_when_nothing_runs_the_flag_to_complete_is_printed():
    path = save(from_text("def f(grid):\n  return grid.reshape(7, 11, 13)"))
    report = converted(path)
    assert report["verdict"] == "not verified"
    assert "--input grid=SHAPE:DTYPE" in report["reason"]
    x2gen("verify", path, path.with_name("package"), status=1)
    x2gen("verify", path, path.with_name("package"), "--input", "grid=1001")


class Potential(nn.Module):
    def __init__(self):
        super().__init__()
        self.kinds, self.field = nn.Embedding(3, 4), "lengths"

    def with_vectors(self, data: Dict[str, Tensor]):
        if "vectors" in data:
            return data["vectors"]
        pos, edges = data["pos"].reshape(7, 11, 13), data["edges"]
        data["vectors"] = pos.index_select(0, edges[0]) - pos[edges[1]]
        return data["vectors"]

    def forward(self, data: Dict[str, Tensor]):
        data[self.field] = self.with_vectors(data).abs().sum()
        data["kinds"] = self.kinds(data["kinds"])
        return data["kinds"].sum() + data[self.field] + data["vectors"].sum()


def test_the_hint_for_a_dict_has_only_the_keys_that_are_read_first():
    flags = re.findall(r"--input (\S+)=(\S+)", converted(save(Potential()))["reason"])
    flags = {name: spec.rstrip(",").partition(":")[2] for name, spec in flags}
    assert flags == {"data.pos": "DTYPE", "data.edges": "int64", "data.kinds": "int64"}


def test_inputs_that_pytorch_rejects():
    report = converted(save(nn.Linear(3, 2)), "--input", "2x4")
    assert report["verdict"] == "not verified"
    assert "cannot be multiplied" in report["reason"]


@pytest.mark.parametrize(
    "spec, seen",
    [
        ("1x3x2x2", "1x3x2x2:float32"),
        ("1,3,2,2:float", "1x3x2x2:float32"),
        ("[1, 3, 2, 2]:fp32", "1x3x2x2:float32"),
        ("x=(1,3,2,2):long", "1x3x2x2:int64"),
        ("1X3X2X2:torch.int64:0..9", "1x3x2x2:int64"),
        ("-1,3", "2x3:float32 1x3:float32"),
        ("4,None", "4x8:float32 4x11:float32"),
    ],
)
def test_specs_as_people_type_them(spec, seen):
    found = inputs_of(save(from_text("def f(x):\n  return x + x")), "--input", spec)
    assert found == [f"x={text}" for text in seen.split()]


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--input", "1xtwo"], "'two' is no size"),
        (["--input", "image=2x3"], "the model takes (input: tensor)"),
        (["--input", "2x3", "--input", "2x3"], "too many inputs"),
        (["--python", "no/such/python"], "is no program"),
    ],
)
def test_wrong_usage_writes_nothing(flags, cause):
    path = save(nn.Linear(3, 2))
    result = x2gen("convert", path, "-o", path.with_name("out"), *flags, status=2)
    assert cause in result.stderr
    assert list(path.parent.iterdir()) == [path]


def test_every_kind_of_input_file():
    state, action = torch.randn(5, 6), torch.randn(5, 1)
    named, folder = {"action": action, "state": state}, new_folder()
    np.savez(folder / "named.npz", **named)
    np.savez(folder / "unnamed.npz", state, action)
    safetensors.torch.save_file(named, folder / "in.safetensors")
    torch.save((state, action), folder / "tuple.pt")
    torch.save(named, folder / "dict.bin")
    path = save(Critic())
    for file in folder.iterdir():
        found = inputs_of(path, "--inputs", file)
        assert found == ["state=5x6:float32, action=5x1:float32"], file
    np.save(folder / "first.npy", torch.randn(5, 4))
    found = inputs_of(path, "--inputs", folder / "first.npy")
    assert found[0] == "state=5x4:float32, action=5x3:float32"


def test_input_files_are_never_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save([Trap()], tmp_path / "trap.pt")
    np.save(tmp_path / "trap.npy", np.array([Trap()]))
    np.savez(tmp_path / "trap.npz", input=np.array([Trap()]))
    path = save(nn.Linear(3, 2))
    for file in list(tmp_path.iterdir()):
        flags = ["-o", tmp_path / "out", "--inputs", file]
        assert "never unpickled" in x2gen("convert", path, *flags, status=2).stderr
    assert not (tmp_path / "ran").exists()
