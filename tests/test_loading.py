"""A package's `load()` and `save()`."""

import paddle
import pytest
import safetensors
import safetensors.torch
import torch
from support.command_line import x2gen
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
def test_every_dtype_and_shape_arrives_exactly(dtype, tmp_path):
    original = Holder(getattr(torch, dtype))
    converted = convert_file(save(original))
    assert_same_bits(converted.model.state_dict(), original, dtype)
    package = import_package(converted.folder)
    for file in (tmp_path / "a.safetensors", tmp_path / "a.pdparams"):
        package.save(converted.model, file)
        assert_same_bits(package.load(file).state_dict(), original, dtype)
        x2gen("weights", file, converted.folder, "--to-torch", tmp_path / "back.pt")
        back = torch.load(tmp_path / "back.pt")
        torch.testing.assert_close(back, original.state_dict(), rtol=0, atol=0)
        x2gen("weights", file, converted.folder)
        assert_same_bits(package.load().state_dict(), original, dtype)


def assert_same_bits(loaded, original, dtype):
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
    "name", ["Path", "Any", "save", "fill", "nullcontext", "weights"]
)
def test_a_model_may_be_named_like_a_part_of_the_loader(name):
    converted = convert_file(save(type(name, (nn.Linear,), {})(3, 2)))
    assert_works(converted.model, converted)


@pytest.mark.parametrize("suffix", [".safetensors", ".pdparams"])
def test_a_failed_save_leaves_the_earlier_file(
    converted, suffix, tmp_path, monkeypatch
):
    package, file = import_package(converted.folder), tmp_path / "new" / f"a{suffix}"
    package.save(converted.model, file)
    before = file.read_bytes()

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        package.save(paddle.nn.Linear(2, 2), file)
    with pytest.raises(ValueError, match="must end in"):
        package.save(converted.model, converted.folder / "model.py")
    assert list(file.parent.iterdir()) == [file] and file.read_bytes() == before
    assert_works(package.load(weights=file), converted)


def test_what_does_not_fit_is_reported_and_initialised(tmp_path):
    layers = nn.Linear(3, 5), nn.LayerNorm(5), nn.Linear(5, 40)
    converted = convert_file(save(nn.Sequential(*layers).requires_grad_(False)))
    stored = safetensors.torch.load_file(converted.folder / "model.safetensors")
    del stored["1.weight"]
    stored |= {"2.weight": torch.ones(5, 7), "other": torch.ones(1)}
    safetensors.torch.save_file(stored, tmp_path / "other")
    with pytest.warns(UserWarning, match=r"2.weight is.*lack \['1.weight'\].*'other'"):
        model = import_package(converted.folder).load(tmp_path / "other", strict=False)
    assert_same(model[0].weight, layers[0].weight.T)
    assert model[1].weight.tolist() == [1] * 5 and 0.05 < model[2].weight.std() < 1
    trained = [key for key, p in model.named_parameters() if p.trainable]
    assert trained == ["1.weight", "2.weight"]


def test_sizes_go_to_the_class(converted):
    code = converted.folder / "model.py"
    code.write_text(
        f"{code.read_text()}\nclass Sequential(nn.Sequential):\n"
        "    def __init__(self, classes=5):\n"
        "        super().__init__(nn.Linear(3, 5), nn.Linear(5, classes))\n"
    )
    package = import_package(converted.folder)
    with pytest.raises(ValueError, match="1.bias is .*strict=False"):
        package.load(classes=2)
    with pytest.warns(UserWarning, match=r"initial values: \['1.weight', '1.bias'\]"):
        assert package.load(strict=False, classes=2)(paddle.ones([3])).shape == [2]


def test_tied_weights_stay_one(tmp_path):
    original = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    original[1].weight = original[0].weight
    package = import_package(convert_file(save(original)).folder)
    package.save(package.load(), tmp_path / "a.safetensors")
    stored = safetensors.torch.load_file(tmp_path / "a.safetensors")
    assert stored.keys() == {"0.weight", "0.bias", "1.bias"}
    model = package.load(tmp_path / "a.safetensors")
    assert model[0].weight is model[1].weight
    untied = model.state_dict() | {"1.weight": paddle.ones([3, 3])}
    paddle.save(untied, str(tmp_path / "a.pdparams"))
    with pytest.raises(ValueError, match="1.weight differs from 0.weight"):
        package.load(tmp_path / "a.pdparams")


def test_a_file_in_pytorchs_layout_is_refused(converted, tmp_path):
    state = converted.reference.state_dict()
    safetensors.torch.save_file(state, tmp_path / "theirs", {"format": "pt"})
    with pytest.raises(ValueError, match="PyTorch's layout"):
        import_package(converted.folder).load(tmp_path / "theirs", strict=False)
