"""Recurrent layers with PyTorch's arguments, weight names and results."""

from typing import Any

import paddle
from paddle import Tensor, nn

from x2gen.runtime.recurrent import (
    Step,
    gru_step,
    lstm_step,
    rnn_relu_step,
    rnn_tanh_step,
    run_cell,
    run_rnn,
)


class RecurrentWeights(nn.Layer):
    """Holds weights under PyTorch's names. Paddle's layers hold each one twice."""

    step: Step
    gates = 1
    parts = 1  # of the state

    def __init__(self, hidden_size: int, bias: bool, proj_size: int, dtype: str):
        super().__init__(dtype=dtype)
        self.has_biases, self.proj_size = bias, proj_size
        self.state_sizes = [proj_size or hidden_size, hidden_size][: self.parts]
        self.hidden_size = hidden_size
        self.weight_names: list[str] = []

    def add_cell(self, input_size: int, suffix: str = "") -> None:
        rows, bound = self.gates * self.hidden_size, self.hidden_size**-0.5
        shapes = {
            "weight_ih": [rows, input_size],
            "weight_hh": [rows, self.state_sizes[0]],
        }
        if self.has_biases:
            shapes |= {"bias_ih": [rows], "bias_hh": [rows]}
        if self.proj_size:
            shapes["weight_hr"] = [self.proj_size, self.hidden_size]
        for name, shape in shapes.items():
            uniform = nn.initializer.Uniform(-bound, bound)
            weight = self.create_parameter(shape, uniform, self._dtype)
            self.add_parameter(name + suffix, weight)
            self.weight_names.append(name + suffix)

    def weight_list(self) -> list[Tensor]:
        return [getattr(self, name) for name in self.weight_names]

    def first_state(self, hx: Any, shape: list[int], x: Tensor) -> list[Tensor]:
        if hx is None:
            return [paddle.zeros([*shape, size], x.dtype) for size in self.state_sizes]
        return list(hx) if self.parts > 1 else [hx]


class RecurrentCell(RecurrentWeights):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        dtype: str = "float32",
    ) -> None:
        super().__init__(hidden_size, bias, 0, dtype)
        self.add_cell(input_size)

    def forward(self, x: Tensor, hx: Any = None) -> Any:
        state = self.first_state(hx, list(x.shape[:-1]), x)
        state = run_cell(self.step, x, state, *self.weight_list())
        return tuple(state) if self.parts > 1 else state[0]


class RecurrentStack(RecurrentWeights):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        dtype: str = "float32",
    ) -> None:
        super().__init__(hidden_size, bias, proj_size, dtype)
        self.num_layers, self.dropout = num_layers, dropout
        self.batch_first, self.bidirectional = batch_first, bidirectional
        sides = ["", "_reverse"] if bidirectional else [""]
        self.cells = num_layers * len(sides)
        for depth in range(num_layers):
            size = len(sides) * self.state_sizes[0] if depth else input_size
            for side in sides:
                self.add_cell(size, f"_l{depth}{side}")

    def forward(self, x: Any, hx: Any = None) -> Any:
        """`x` is a batch of sequences, one sequence, or a packed sequence."""
        if isinstance(x, tuple):
            out, state = self.packed(x, hx)
        elif x.ndim == 2:
            state = [
                part.unsqueeze(1) for part in self.first_state(hx, [self.cells], x)
            ]
            out, state = self.run(x.unsqueeze(1), state)
            out, state = out.squeeze(1), [part.squeeze(1) for part in state]
        else:
            batch = x.shape[0 if self.batch_first else 1]
            state = self.first_state(hx, [self.cells, batch], x)
            out, state = self.run(x, state, batch_first=self.batch_first)
        return out, tuple(state) if self.parts > 1 else state[0]

    def packed(self, x: Any, hx: Any) -> tuple[Any, list[Tensor]]:
        data, batch_sizes, order, inverse = x
        state = self.first_state(hx, [self.cells, int(batch_sizes[0])], data)
        if order is not None:
            state = [paddle.index_select(part, order, axis=1) for part in state]
        data, state = self.run(data, state, batch_sizes=batch_sizes)
        if inverse is not None:
            state = [paddle.index_select(part, inverse, axis=1) for part in state]
        return x._replace(data=data) if hasattr(x, "data") else (data, *x[1:]), state

    def run(
        self, x: Tensor, state: list[Tensor], **layout: Any
    ) -> tuple[Tensor, list[Tensor]]:
        results = run_rnn(
            self.step,
            x,
            state,
            self.weight_list(),
            self.has_biases,
            self.num_layers,
            self.dropout,
            self.training,
            self.bidirectional,
            **layout,
        )
        return results[0], results[1:]


class LSTM(RecurrentStack):
    step, gates, parts = staticmethod(lstm_step), 4, 2


class GRU(RecurrentStack):
    step, gates = staticmethod(gru_step), 3


class RNN(RecurrentStack):
    step = staticmethod(rnn_tanh_step)


class ReluRNN(RecurrentStack):
    step = staticmethod(rnn_relu_step)


class LSTMCell(RecurrentCell):
    step, gates, parts = staticmethod(lstm_step), 4, 2


class GRUCell(RecurrentCell):
    step, gates = staticmethod(gru_step), 3


class RNNCell(RecurrentCell):
    step = staticmethod(rnn_tanh_step)


class ReluRNNCell(RecurrentCell):
    step = staticmethod(rnn_relu_step)
