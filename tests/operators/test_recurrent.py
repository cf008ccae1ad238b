import paddle
import pytest
import torch
from support.conversions import (
    assert_same,
    convert_file,
    save,
    scripted,
    to_paddle,
    traced,
)
from support.gradients import same_backward, same_weights
from support.moved_elements import same_in_the_predictor
from torch import nn
from torch.nn.utils import rnn

from x2gen.deploy.worker.loops import safe_loops

both = pytest.mark.parametrize("convert", [scripted, traced])


class Stacks(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 5, 2, bidirectional=True, proj_size=2, dropout=0.5)
        self.gru = nn.GRU(4, 3, 2, bias=False, batch_first=True)
        self.tanh = nn.RNN(3, 3, bidirectional=True)
        self.relu = nn.RNN(6, 2, nonlinearity="relu")

    def forward(self, x):
        x, state = self.lstm(x)
        x, h = self.gru(x)
        again, (_, c) = self.lstm(x, state)
        return self.relu(self.tanh(x)[0]), h, again, c


@both
def test_stacks_become_layers(convert):
    calls = (torch.randn(4, 2, 3),), (torch.randn(3, 1, 6).permute(2, 1, 0),)
    code = convert(Stacks().eval(), *calls).literal_code
    assert "ops.GRU(4, 3, num_layers=2, bias=False, batch_first=True)" in code
    assert "self.lstm(x)" in code
    assert code.count("class ") == 1


@both
def test_unbatched_and_double(convert):
    convert(Stacks().eval().double(), (torch.randn(4, 3).double(),))


def test_half_precision():
    traced(Stacks().eval().bfloat16(), (torch.randn(4, 2, 3).bfloat16(),))


def test_frozen_and_root_modules_call_the_helper():
    x = torch.randn(4, 2, 3)
    scripted(torch.jit.freeze(torch.jit.trace(Stacks().eval(), x)), (x,))
    assert "ops.run_rnn(" in traced(nn.LSTM(3, 2), (x,)).code


def test_gradients_keep_their_names():
    original, x = Stacks().eval(), torch.randn(4, 2, 3)
    model = traced(original, (x,)).model
    for (out, _), _, again, _ in (original(x), model(to_paddle(x))):
        (out.sum() + again.sum()).backward()
    ours = {name: p.grad for name, p in model.named_parameters()}
    assert_same(ours, {name: p.grad for name, p in original.named_parameters()})


def test_dropout_between_layers_comes_back_in_training():
    x = torch.randn(4, 8, 3)
    model = traced(Stacks().eval(), (x,)).model
    model.train()
    first, second = (model(to_paddle(x))[2] for _ in range(2))
    assert not paddle.allclose(first, second)


@pytest.mark.parametrize("length", [4, None])
def test_static_graph(length):
    converted, x = convert_file(save(Stacks().eval())), torch.randn(4, 2, 3)
    spec = [paddle.static.InputSpec([length, None, 3])]
    static = paddle.jit.to_static(converted.model, input_spec=spec, full_graph=True)
    with safe_loops():
        assert_same(static(to_paddle(x)), converted.reference(x))


class Plain(nn.Module):
    """What Paddle's own kernel can run."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.lstm = nn.LSTM(3, 4, 2, bidirectional=True, dropout=dropout)
        self.gru = nn.GRU(8, 4, 2, batch_first=True)
        self.tanh = nn.RNN(4, 3, bidirectional=True)
        self.relu = nn.RNN(6, 3, 2, nonlinearity="relu")

    def forward(self, x):
        x, (h, c) = self.lstm(x)
        x, last = self.gru(x.transpose(0, 1), c[:2] + h[2:])
        x, state = self.relu(self.tanh(x)[0])
        return x, state, last


@both
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_paddles_kernel_gives_the_same_results_and_gradients(convert, dtype):
    x = torch.randn(5, 2, 3, dtype=dtype)
    converted = convert(
        Plain().to(dtype).eval(), (x,), (x[:1, 1:],), (x.transpose(0, 1),)
    )
    same_backward(converted, x)
    same_backward(converted, x, to_inputs=[])
    same_weights(converted, converted.reference)


def test_paddles_kernel_drops_anew_at_each_call_and_only_in_training():
    x = torch.randn(5, 8, 3)
    converted = traced(Plain(dropout=0.5).eval(), (x,))
    same_backward(converted, x)
    converted.model.train()
    first, second = (converted.model(to_paddle(x))[2] for _ in range(2))
    assert not paddle.allclose(first, second)


def test_paddles_kernel_in_the_predictor():
    converted = convert_file(save(Plain().eval()))
    same_in_the_predictor(converted, (torch.randn(5, 2, 3),), (torch.randn(2, 2, 3),))


class Cells(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTMCell(3, 4), nn.GRUCell(4, 4, bias=False)
        self.tanh, self.relu = nn.RNNCell(4, 4), nn.RNNCell(4, 2, nonlinearity="relu")

    def forward(self, x):
        h, c = self.lstm(x, self.lstm(x))
        return self.relu(self.tanh(self.gru(h, c)))


@both
@pytest.mark.parametrize("shape", [[2, 3], [3]])
def test_cells(convert, shape):
    converted = convert(Cells(), (torch.randn(shape),))
    assert "ops.LSTMCell(3, 4)" in converted.literal_code
    assert converted.code.count("class ") == 1
    same_backward(converted, torch.randn(shape))


def test_cell_operators():
    x = torch.randn(2, 3)
    scripted(torch.jit.freeze(torch.jit.script(Cells().eval())), (x,), (x[0],))


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 4, 2, bidirectional=True, batch_first=True)
        self.gru = nn.GRU(8, 4)

    def forward(self, x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        packed, (h, c) = self.lstm(packed)
        packed, last = self.gru(packed, c[:1])
        padded = rnn.pad_packed_sequence(packed, True, -1.0, x.size(1))
        return padded, rnn.pad_packed_sequence(packed)[0], h, last, self.lstm(x)[0]


@both
def test_packed_sequences(convert):
    convert(
        Packed(),
        (torch.randn(3, 5, 3), torch.tensor([2, 4, 1])),
        (torch.randn(2, 2, 3), torch.tensor([2, 2])),
    )


def test_packing_integers_and_bad_lengths():
    def pack(x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths)
        return packed.data, packed.batch_sizes, rnn.pad_packed_sequence(packed)

    x = torch.arange(12).reshape(3, 4).t()
    lengths = [4, 2, 2], [1, 2, 3], [2, 1, 0]
    scripted(pack, *((x, torch.tensor(given)) for given in lengths), may_raise=True)


def test_pad_sequence():
    def pad(items: list[torch.Tensor]):
        return rnn.pad_sequence(items), rnn.pad_sequence(items, True, 7.0, "left")

    scripted(
        pad,
        ([torch.randn(2, 3), torch.randn(3, 4).t(), torch.randn(0, 3)],),
        ([torch.arange(3), torch.arange(1)],),
        ([torch.tensor([True]), torch.tensor([False, True])],),
    )
