"""A converted model fine-tunes as the original does."""

import copy
import random
from typing import Final

import paddle
import pytest
import torch
import torch.nn.functional as F
import torchvision
from support.conversions import (
    assert_same,
    convert_file,
    import_package,
    save,
    scripted,
    to_paddle,
    traced,
)
from support.gradients import counterparts, losses, same_backward, same_weights
from support.network_layers import with_random_state
from torch import nn

WAYS = ("scripted", "traced in eval", "traced in train")
every_way = pytest.mark.parametrize("way", WAYS)


def converted_as(way, model, x):
    """From a copy, since tracing in training mode moves the running statistics."""
    duplicate = copy.deepcopy(model).train(way == "traced in train")
    converted = convert_file(save(duplicate, None if way == "scripted" else (x,)))
    model.load_state_dict(converted.reference.state_dict())
    return converted


def train_both(converted, original, batches, optimiser="SGD", rate=0.05):
    """Then both are left in eval mode."""
    model = converted.model
    theirs = getattr(torch.optim, optimiser)(original.parameters(), rate)
    ours = getattr(paddle.optimizer, optimiser)(rate, parameters=model.parameters())
    original.train()
    model.train()
    for x in batches:
        want, got = original(x), model(to_paddle(x))
        assert_same(got, want, 1e-3)
        for loss in losses(want, got):
            (loss / want.numel() ** 0.5).backward()
        theirs.step()
        ours.step()
        theirs.zero_grad()
        ours.clear_grad()
    original.eval()
    model.eval()
    same_weights(converted, original, 1e-3)
    assert_same(model(to_paddle(batches[0])), original(batches[0]), 1e-3)


def images():
    """Few values a channel, so that a biased variance shows."""
    return list(torch.randn(3, 2, 2, 3, 3) * 2 + 1)


def small_network():
    return nn.Sequential(
        nn.Conv2d(2, 4, 2, bias=False),
        nn.BatchNorm2d(4, momentum=0.3),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Linear(16, 16),
        nn.PReLU(),
    )


@every_way
@pytest.mark.parametrize("optimiser", ["SGD", "Adam"])
def test_steps_of_paddles_optimisers(way, optimiser):
    original, batches = with_random_state(small_network()), images()
    train_both(converted_as(way, original, batches[0]), original, batches, optimiser)


class NormAndActivation(nn.BatchNorm2d):
    """In the manner of timm's BatchNormAct2d."""

    def __init__(self, channels):
        super().__init__(channels)
        self.act = nn.SiLU()

    def forward(self, x):
        state = self.running_mean, self.running_var, self.weight, self.bias
        return self.act(F.batch_norm(x, *state, self.training, self.momentum, self.eps))


@every_way
def test_running_statistics(way):
    original = nn.Sequential(
        nn.BatchNorm2d(2, momentum=0.01),
        nn.BatchNorm2d(2, affine=False),
        nn.BatchNorm2d(2, eps=0.1),
        nn.Conv2d(2, 2, 2, bias=False),
        nn.BatchNorm2d(2, track_running_stats=False),
        nn.InstanceNorm2d(2, track_running_stats=True, momentum=0.4),
        NormAndActivation(2),
    )
    original, batches = with_random_state(original), images()
    converted = converted_as(way, original, batches[0])
    train_both(converted, original, batches)


@pytest.mark.parametrize("way", WAYS[:2])
def test_statistics_that_average_every_batch(way):
    original, batches = nn.Sequential(nn.BatchNorm2d(2, momentum=None)), images()
    train_both(converted_as(way, original, batches[0]), original, batches)


@every_way
def test_double_precision(way):
    original, batches = small_network().double(), [x.double() for x in images()]
    train_both(converted_as(way, original, batches[0]), original, batches)


def test_statistics_that_were_frozen_on_purpose_stay_frozen():
    class Frozen(nn.BatchNorm2d):
        def forward(self, x):
            state = self.running_mean, self.running_var, self.weight, self.bias
            return F.batch_norm(x, *state)

    frozen = Frozen(2).requires_grad_(False)
    original, batches = nn.Sequential(nn.Conv2d(2, 2, 1), frozen), images()
    converted = converted_as("traced in eval", with_random_state(original), batches[0])
    train_both(converted, original, batches)


@every_way
def test_frozen_parameters(way):
    original, batches = small_network(), images()
    original[0].requires_grad_(False)
    original[4].bias.requires_grad_(False)
    converted = converted_as(way, original, batches[0])
    trainable = [k for k, p in converted.model.named_parameters() if p.trainable]
    assert trainable == ["1.weight", "1.bias", "4.weight", "5._weight"]
    train_both(converted, original, batches)


@pytest.mark.parametrize("convert", [scripted, traced])
def test_any_parameters_can_be_frozen_afterwards(convert):
    original = nn.Sequential(
        *(nn.InstanceNorm1d(4, affine=True), nn.Conv1d(4, 4, 3, padding=1)),
        *(nn.BatchNorm1d(4), nn.PReLU(4), nn.ConvTranspose1d(4, 4, 2), nn.Tanh()),
        *(nn.GroupNorm(2, 4), nn.Linear(6, 6), nn.LayerNorm(6), nn.LayerNorm([4, 6])),
        *(nn.TransformerEncoderLayer(6, 2, 4, 0.0, batch_first=True), nn.LSTM(6, 3)),
    )
    x = torch.randn(3, 4, 5)
    with torch.no_grad():
        converted = convert(with_random_state(original).eval(), (x,))
    parameters = dict(original.named_parameters())
    pairs = [p for p in counterparts(converted, original) if p[0] in parameters]
    chance = random.Random(0)
    for step in range(12):
        original.train(step % 2 == 1)
        converted.model.train() if original.training else converted.model.eval()
        for _, theirs, ours, _ in pairs:
            theirs.requires_grad = ours.trainable = chance.random() < 0.5 + step / 20
        same_backward(
            converted, x, original=original, to_inputs=[] if step % 3 else [0]
        )


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(6, 4, padding_idx=1)
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.head = nn.Linear(4, 6)
        self.second.weight, self.head.weight = self.first.weight, self.embedding.weight

    def forward(self, tokens):
        x = self.first(self.first(self.embedding(tokens)).tanh())
        return self.head(self.second(x))


def sentences():
    return list(torch.randint(6, (3, 2, 7)))


@every_way
def test_tied_weights_stay_one_parameter(way):
    original, batches = with_random_state(Tagger()), sentences()
    converted = converted_as(way, original, batches[0])
    assert len(converted.model.parameters()) == len(list(original.parameters()))
    train_both(converted, original, batches)


@every_way
def test_the_padding_row_is_read_but_not_trained(way):
    original = with_random_state(nn.Sequential(nn.Embedding(6, 4, padding_idx=1)))
    row, batches = original[0].weight[1].clone(), sentences()
    converted = converted_as(way, original, batches[0])
    train_both(converted, original, batches)
    assert_same(converted.model(paddle.to_tensor([1]))[0], row)


@every_way
@pytest.mark.parametrize("kind", [nn.Dropout, nn.Dropout2d, nn.AlphaDropout])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_dropout_follows_the_mode(way, kind, dtype):
    class Drop(nn.Module):
        is_half: Final[bool]

        def __init__(self):
            super().__init__()
            self.drop, self.is_half = kind(0.25), dtype == torch.float16

        def forward(self, x):
            return self.drop(x.half() if self.is_half else x).float()

    original, x = Drop(), torch.ones(60, 50, 1, 2)
    model = converted_as(way, original, x).model
    assert model.drop.training == (way == "traced in train")
    model.train()
    got, want = torch.tensor(model(to_paddle(x)).numpy()), original(x)
    assert torch.allclose(got.unique(), want.unique(), atol=2e-3)
    assert (got == got.min()).float().mean() == pytest.approx(0.25, abs=0.04)
    assert torch.equal(got[..., 0], got[..., 1]) == (kind is nn.Dropout2d)
    model.eval()
    assert_same(model(to_paddle(x)), x)


class Regularised(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.depth = torchvision.ops.StochasticDepth(0.5, "row")
        self.attention = nn.MultiheadAttention(4, 2, dropout=0.5)

    def forward(self, x):
        x = self.linear(x)
        doubled = x * 2 if self.training else x
        return self.depth(x), self.attention(x, x, x)[0], doubled


def readme(converted):
    return (converted.folder / "README.md").read_text(encoding="utf-8")


def changes_in_training(model, x):
    model.eval()
    before = model(to_paddle(x))
    model.train()
    return [not paddle.allclose(a, b) for a, b in zip(before, model(to_paddle(x)))]


def test_a_script_keeps_what_only_training_runs():
    x = torch.randn(8, 3, 4)
    converted = converted_as("scripted", Regularised(), x)
    assert all(changes_in_training(converted.model, x))
    assert "trace" not in readme(converted)


def test_a_trace_made_in_eval_lacks_it_and_says_so():
    x = torch.randn(8, 3, 4)
    converted = converted_as("traced in eval", Regularised(), x)
    assert not any(changes_in_training(converted.model, x))
    lost = "stochastic depth", "attention dropout", "training-only branches", "absent"
    assert all(words in readme(converted) for words in (*lost, "the module itself"))


def test_a_trace_made_in_training_says_what_stays_on():
    converted = converted_as("traced in train", small_network(), images()[0])
    assert "stay on" in readme(converted)


def test_a_scripted_layer_keeps_its_own_mode():
    original = small_network().train()
    original[1].eval()
    converted = convert_file(save(original))
    assert converted.model.training and not converted.model[1].training
    same_backward(converted, images()[0])
    same_weights(converted, original)


@pytest.mark.parametrize("way", WAYS[:2])
def test_a_transformer(way):
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
    original = with_random_state(nn.TransformerEncoder(layer, 2))
    batches = list(torch.randn(2, 3, 5, 8))
    train_both(converted_as(way, original, batches[0]), original, batches)


def test_a_trace_of_the_fused_encoder_layer():
    original = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
    batches = list(torch.randn(2, 3, 5, 8))
    with torch.no_grad():
        converted = converted_as("traced in eval", original, batches[0])
    assert "ops.encoder_layer(" in converted.code
    train_both(converted, original, batches)


@pytest.mark.parametrize(
    ("make", "data"), [(small_network, images), (Tagger, sentences)]
)
def test_paddles_checkpoints_carry_the_training_over(make, data, tmp_path):
    original, batches = make(), data()
    converted = converted_as("traced in eval", original, batches[0])
    train_both(converted, original, batches)
    file = str(tmp_path / "tuned.pdparams")
    paddle.save(converted.model.state_dict(), file)
    package = import_package(converted.folder)
    for model in (package.load(), getattr(package, package.__all__[0])()):
        assert model.set_state_dict(paddle.load(file)) == ([], [])
        model.eval()
        assert_same(model(to_paddle(batches[0])), original(batches[0]), 1e-3)


def test_training_changes_neither_the_weights_file_nor_another_copy():
    original, batches = small_network(), images()
    converted = converted_as("scripted", original, batches[0])
    package = import_package(converted.folder)
    earlier = package.load()
    train_both(converted, original, batches)
    for model in (earlier, package.load()):
        assert_same(model(to_paddle(batches[0])), converted.reference(batches[0]))
