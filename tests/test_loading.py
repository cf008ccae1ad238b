"""A package's `load()`."""

import paddle
import pytest
import safetensors
import safetensors.torch
import torch
from support.conversions import (
    assert_same,
    convert_file,
    import_package,
    save,
    to_paddle,
)
from torch import nn

DTYPES = (
    "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 "
    "complex64 complex128"
).split()


class Holder(nn.Module):
    def __init__(self, dtype):
        super().__init__()
        values = torch.randn(3, 5, dtype=torch.complex128) * 40
        values = (values if dtype.is_complex else values.real.abs()).to(dtype)
        trains = dtype.is_floating_point or dtype.is_complex
        self.turned = nn.Parameter(values.T, trains)
        self.single = nn.Parameter(values[1, 1].clone(), trains)
        self.nothing = nn.Parameter(values[:0].clone(), trains)
        self.register_buffer("sliced", values[:, ::2].clone())
        self.register_buffer("count", values[0, 1].clone())
        self.register_buffer("empty", values[:, :0].clone())

    def forward(self):
        return (
            self.turned,
            self.single,
            self.nothing,
            self.sliced,
            self.count,
            self.empty,
        )


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_shape_arrives_exactly(dtype):
    original = Holder(getattr(torch, dtype))
    loaded = convert_file(save(original)).model.state_dict()
    assert loaded.keys() == original.state_dict().keys()
    for key, want in original.state_dict().items():
        got = loaded[key]
        assert (str(got.dtype), list(got.shape)) == (f"paddle.{dtype}", [*want.shape])
        want = want.contiguous().flatten().view(torch.uint8) if want.numel() else want
        assert got.numpy().tobytes() == bytes(want.flatten().tolist())


@pytest.fixture
def converted():
    return convert_file(save(nn.Sequential(nn.Linear(3, 5), nn.Linear(5, 5))))


def assert_works(model, converted):
    x = torch.randn(2, 3)
    assert_same(model(to_paddle(x)), converted.reference(x))


@pytest.mark.parametrize("device", ["gpu:0", "xpu:1", "npu:0", "dcu:0"])
def test_no_device_name_reaches_safetensors(converted, device, monkeypatch):
    calls, safe_open = [], safetensors.safe_open

    def watched(file, *args, **keywords):
        calls.append([*args, *keywords.values()])
        return safe_open(file, *args, **keywords)

    monkeypatch.setattr(safetensors, "safe_open", watched)
    monkeypatch.setattr(paddle, "get_device", lambda: device)
    assert_works(import_package(converted.folder).load(), converted)
    assert calls == [["numpy"]]


def test_writing_over_the_file_leaves_a_loaded_model_alone(converted):
    weights = converted.folder / "model.safetensors"
    with weights.open("r+b") as file:
        file.write(bytes(weights.stat().st_size))
    assert_works(converted.model, converted)


def test_a_file_that_safetensors_wrote_loads(converted, tmp_path):
    stored = safetensors.torch.load_file(converted.folder / "model.safetensors")
    file = tmp_path / "époque 2.safetensors"
    safetensors.torch.save_file(stored, file, {"note": "tuned"})
    assert_works(import_package(converted.folder).load(str(file)), converted)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"0.bias": None}, r"lack \['0.bias'\]"),
        ({"other": torch.ones(1)}, r"unknown \['other'\]"),
        ({"0.weight": torch.ones(5, 3)}, r"0.weight is F32 \[5, 3\], not F32 \[3, 5\]"),
        ({"1.bias": torch.ones(5).int()}, r"1.bias is I32 \[5\], not F32 \[5\]"),
    ],
)
def test_weights_that_do_not_fit_are_refused(converted, change, message, tmp_path):
    stored = safetensors.torch.load_file(converted.folder / "model.safetensors")
    stored = {k: t for k, t in (stored | change).items() if t is not None}
    safetensors.torch.save_file(stored, tmp_path / "other")
    with pytest.raises(ValueError, match=message):
        import_package(converted.folder).load(tmp_path / "other")


def test_a_file_that_was_cut_short_is_refused(converted):
    weights = converted.folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4])
    with pytest.raises(safetensors.SafetensorError, match="incomplete"):
        import_package(converted.folder).load()


def test_loading_draws_no_random_numbers(converted):
    package = import_package(converted.folder)
    paddle.seed(0)
    first = paddle.rand([3]).tolist()
    paddle.seed(0)
    package.load()
    assert paddle.rand([3]).tolist() == first


@pytest.mark.parametrize("version", ["2.6.2", "3.0.0-beta1", "3.1.1"])
def test_an_older_paddle_is_refused(converted, version, monkeypatch):
    monkeypatch.setattr(paddle, "__version__", version)
    with pytest.raises(RuntimeError, match=f"needs Paddle 3.2 or later, not {version}"):
        import_package(converted.folder)


@pytest.mark.parametrize("version", ["3.2.0", "3.10.0.dev20270101", "0.0.0"])
def test_a_later_paddle_is_accepted(converted, version, monkeypatch):
    monkeypatch.setattr(paddle, "__version__", version)
    assert_works(import_package(converted.folder).load(), converted)


@pytest.mark.parametrize(
    "name", ["Path", "BinaryIO", "safe_open", "np", "_copy", "_DTYPES"]
)
def test_a_model_may_be_named_like_a_part_of_the_loader(name):
    converted = convert_file(save(type(name, (nn.Linear,), {})(3, 2)))
    assert_works(converted.model, converted)
