"""What torch's own functions and tracing spell out reads as the source had it."""

import math

import pytest
import torch
import torch.nn.functional as F
from support.conversions import scripted, traced
from support.live import live
from support.torch_export import Model, exported
from torch import nn

X, Y = torch.randn(2, 3, 4, 6), torch.rand(2, 3, 4, 6)


class Normalised(nn.Module):
    def forward(self, x):
        return F.normalize(x, dim=-1), F.normalize(x, p=1.0, eps=0.5)


@pytest.mark.parametrize("way", [scripted, traced, exported])
def test_normalize_is_one_call(way):
    others = [(X.mT,), (X * 0,), (X[:0],), (X.double(),), (X.half(),)]
    code = way(Normalised(), (X,), *others * (way is not exported)).code
    assert "ops.normalize(x, dim=-1)" in code and "vector_norm" not in code


def test_a_norm_that_is_read_again_stays():
    def both(m, x):
        norm = x.norm(2, 1, True).clamp_min(0.1)
        return x / norm, norm

    assert "normalize" not in traced(Model(both), (X,)).code


class Focal(nn.Module):
    def __init__(self, loss):
        super().__init__()
        self.loss = loss(reduction="none")

    def forward(self, output, target):
        loss = self.loss(output, target)
        loss *= (target - output.sigmoid()).abs()
        return loss.mean()


@pytest.mark.parametrize("way", [traced, exported])
def test_a_loss_does_not_hand_its_arguments_back(way):
    others = [(X, Y[:1])] * (way is traced)
    assert "tuple[" not in way(Focal(nn.MSELoss), (X, Y), *others).code


def test_a_traced_loss_takes_its_target_second():
    code = traced(Focal(nn.BCEWithLogitsLoss), (X, Y)).code
    assert "self.loss(output, target)" in code


def test_known_numbers_are_formulas():
    def scaled(m, x):
        x = (x * (2 * math.pi) - math.log(16)) * -(1 / 3) + math.pi / 4
        return x, x.masked_fill(x > 0, torch.finfo(torch.float32).min)

    code = exported(Model(scaled), (X,)).code
    for text in ("(2 * math.pi)", "math.log(16)", "(-1 / 3)", "math.pi / 4", "finfo("):
        assert text in code


def test_whole_axes_are_left_out():
    class Halves(nn.Module):
        def forward(self, x):
            return x[..., :3] * x[..., 3:], x[:, 1:, :, :], x[:1, :, :, :]

    code = live(Halves(), (X,)).code
    assert "x[..., :3] * x[..., 3:], x[:, 1:], x[:1]" in code


def test_a_traced_literal_has_its_name():
    def filtered(m, x):
        kernel = torch.tensor([1.0, 2.0, 1.0, 0.0, 3.0, 5.0])
        return x * kernel

    code = traced(Model(filtered), (X,)).code
    assert "self.kernel" in code and "detach" not in code


class Dense(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(3, 3, 1), nn.Conv2d(3, 3, 1)
        self.act = nn.LeakyReLU()

    def forward(self, x):
        a = self.act(self.conv1(x))
        b = self.act(self.conv2(a))
        return a * b + b.sin() * a + x


def test_a_value_is_not_named_for_an_activation_that_many_pass():
    code = traced(Dense(), (X,)).code
    assert "conv2_out = " in code and "act_out" not in code


def test_a_line_tells_a_renamed_variable_from_a_numbered_one():
    class Head(nn.Module):
        def forward(self, x):
            out = x.sin()
            out = out * out.cos()
            out = out * out.cos()
            out = out * out.cos()
            out1 = out.flatten(1)
            return out1 * out1

    assert scripted(Head(), (X,)).code.count("out1 = ") == 1


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.scales = nn.ParameterList([torch.rand(6), torch.rand(4, 1), torch.rand(6)])

    def forward(self, x):
        for scale in self.scales:
            x = x.sin() * scale
        return x


@pytest.mark.parametrize("way", [scripted, traced, exported, live])
def test_a_list_of_parameters_is_one(way):
    converted = way(model := nn.Sequential(Mixture(), Mixture()), (X,))
    assert converted.code.count("nn.ParameterList(") == 1
    assert "item_" not in converted.code and "mean: float" not in converted.code
    assert list(type(converted.model)().state_dict()) == list(model.state_dict())


def test_a_literal_is_not_copied():
    def counted(m, x):
        count = torch.tensor(1)
        count += 2
        return x * count, count

    assert "clone" not in exported(Model(counted), (X,), (Y,)).code


def test_a_size_is_read_before_its_tensor_is_replaced():
    class Replacing(nn.Module):
        def forward(self, mask):
            sizes = mask.shape
            mask = mask.sum(3)
            places = torch.arange(sizes[3])
            return mask[..., None] * places + mask.mean() * places

    assert "mask = ops.reduce_sum(mask" in live(Replacing(), (X,)).code


def test_the_settings_of_a_window_have_names():
    code = traced(nn.Sequential(nn.Unfold(2, stride=2)), (X,)).code
    assert "[2, 2], stride=[2, 2])" in code


def test_a_short_sum_of_sizes_needs_no_variable():
    class Halves(nn.Module):
        def forward(self, x):
            width = x.shape[3]
            return x[..., : width // 2].sum() * x[..., width // 2 :].sum()

    assert "size" not in live(Halves(), (X,), (X[..., :4],)).code


def test_a_copy_by_repeating_once_is_dropped_only_if_the_rank_stays():
    model = Model(lambda _, x: (x.repeat(1, 1, 1, 1) * 2, x.repeat(1, 1, 1, 1, 1) * 2))
    assert exported(model, (X,)).code.count(".tile(") == 1


def test_shapes_are_compared_without_lists_only_among_themselves():
    class Comparing(nn.Module):
        def forward(self, x, y):
            return x.shape[2:] == y.shape[2:], x.shape[2:] == [4, 6]

    code = scripted(Comparing(), (X, Y), (X.mT, Y)).code
    assert "x.shape[2:] == y.shape[2:]" in code and "list(x.shape)[2:] == [" in code


def test_the_items_of_a_dict_are_named_for_their_keys():
    def forward(self, x):
        both = [x.sin().sum(), x.cos().sum()]
        return {"loss": both[0], "twice": both[0] * both[1], "bound": both[1]}

    code = traced(
        type("Losses", (nn.Module,), {"forward": forward})(), (X[:, :2],)
    ).code
    assert '"loss": loss' in code and '"bound": bound' in code
