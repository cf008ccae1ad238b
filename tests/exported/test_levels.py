"""PT2E's `quantized_decomposed` operators."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from support.conversions import new_folder
from support.torch_export import Model, export, exported, save
from torch import nn

import x2gen

Q = torch.ops.quantized_decomposed
INT8, UINT8 = (-128, 127, torch.int8), (0, 255, torch.uint8)


def round_trips(model, x, scales, zeros):
    results = []

    def both(way, *grid, back=()):
        levels = getattr(Q, f"quantize_per_{way}")(x, *grid)
        results.extend(
            [levels, getattr(Q, f"dequantize_per_{way}")(levels, *grid, *back)]
        )

    both("tensor", 0.02, 100, *UINT8)
    both("channel", scales, zeros, 1, *INT8)
    both(
        "channel_group",
        scales.view(4, 2),
        zeros.view(4, 2).char(),
        -8,
        7,
        torch.int8,
        4,
        back=[torch.float32],
    )
    for choose in (Q.choose_qparams_per_token, Q.choose_qparams_per_token_asymmetric):
        both("token", *choose(x, torch.int8), *INT8, back=[torch.float16])
    for choose in (Q.choose_qparams, Q.choose_qparams_symmetric):
        grid = choose.tensor(x, 0, 255, 1e-6, torch.uint8)
        levels = Q.quantize_per_tensor.tensor(x, *grid, *UINT8)
        results += [*grid, Q.dequantize_per_tensor.tensor(levels, *grid, *UINT8)]
    levels = results[2]
    return [
        *results,
        Q.dequantize_per_channel(
            levels, scales, None, 1, *INT8, out_dtype=torch.float16
        ),
        Q.fake_quant_per_channel(x, scales.float(), zeros.int(), 1, -128, 127),
        Q.convert_element_type.no_fuse(x, torch.float16),
    ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_levels_are_pytorchs(dtype):
    grid = torch.rand(8, dtype=dtype) / 10, torch.randint(-3, 4, [8])
    inputs = torch.randn(4, 8), torch.rand(4, 8) * 9, torch.zeros(4, 8)
    exported(Model(round_trips), *[(x, *grid) for x in inputs])


def test_verification_allows_a_step_in_each_layer():
    def forward(model, x):
        for layer in model.layers:
            levels = Q.quantize_per_tensor(layer(x) * 2, 0.03, 0, *INT8)
            x = Q.dequantize_per_tensor(levels, 0.03, 0, *INT8)
        return x

    layers = nn.ModuleList(nn.Conv2d(32, 32, 3, padding=1) for _ in range(6))
    path = save(export(Model(forward, layers=layers), (torch.randn(2, 32, 48, 48),)))
    x2gen.convert(path, folder := new_folder())
    report = x2gen.verify(path, folder)
    assert report.verdict == "verified", report
