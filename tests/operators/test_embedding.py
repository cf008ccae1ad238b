"""Embedding tables."""

import pytest
import torch
from support.conversions import scripted, traced
from support.gradients import same_backward, same_weights
from support.network_layers import (
    check_both,
    check_gradients,
    strided,
    with_random_state,
)
from torch import nn

from x2gen import ConversionError

LOOKUPS = "F.embedding(i, w); F.embedding(i, w, 2); F.embedding(i, w, -1)"
BAGS = """
    F.embedding_bag(i, w, o, mode='sum'); F.embedding_bag(i, w, o, mode='mean')
    F.embedding_bag(i, w, o, mode='max'); F.embedding_bag(i, w, o, padding_idx=2)
    F.embedding_bag(i, w, o, mode='max', padding_idx=-1); F.embedding_bag(i.view(2, 3), w)
    F.embedding_bag(i, w, o, mode='sum', per_sample_weights=w.flatten()[:6])
    F.embedding_bag(i[:5], w, o, include_last_offset=True)
"""
TOKENS, OFFSETS = torch.tensor([2, 0, 4, 2, 3, 1]), torch.tensor([0, 1, 1, 5])


def test_the_padding_row_is_the_stored_one():
    table = torch.randn(5, 3)
    indices = TOKENS.view(3, 2).t(), TOKENS.int(), TOKENS[0], TOKENS[:0]
    calls = [(w, TOKENS) for w in strided(5, 3)] + [(table, i) for i in indices]
    calls += [(table.double(), TOKENS), (torch.randint(9, (5, 3)), TOKENS)]
    check_both(LOOKUPS, calls, "w, i")


def test_bags():
    calls = [(w, TOKENS, OFFSETS) for w in strided(5, 3)]
    calls += [(torch.randn(5, 3).double(), TOKENS.int(), OFFSETS.int())]
    check_both(BAGS, calls, "w, i, o")


def test_gradients():
    text = f"{LOOKUPS}; {BAGS}; F.embedding(i, w, scale_grad_by_freq=True)"
    check_gradients(text, torch.randn(5, 3), TOKENS, OFFSETS, parameters="w, i, o")


@pytest.mark.parametrize("convert", [scripted, traced])
@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({}, "ops.Embedding(5, 3)"),
        ({"padding_idx": -3}, "ops.Embedding(5, 3, padding_idx=2)"),
        ({"scale_grad_by_freq": True}, "scale_grad_by_freq=True"),
    ],
)
def test_layers(convert, options, code):
    model = with_random_state(nn.Sequential(nn.Embedding(5, 3, **options)))
    converted = convert(model, (TOKENS[:3],), (TOKENS.view(3, 2).t(),))
    assert code in converted.literal_code
    same_backward(converted, TOKENS)
    same_weights(converted, converted.reference)


@pytest.mark.parametrize("convert", [scripted, traced])
def test_a_layer_of_bags(convert):
    same_backward(convert(nn.EmbeddingBag(5, 3), (TOKENS, OFFSETS)), TOKENS, OFFSETS)


def test_rows_over_the_largest_norm_shrink_in_the_table():
    model = nn.Sequential(nn.Embedding(5, 3, max_norm=1.0))
    converted = traced(model, (TOKENS[:2],), (TOKENS[2:5],))
    same_weights(converted, converted.reference)


def test_the_bookkeeping_of_bags_is_refused():
    def f(w, i, o):
        return torch.embedding_bag(w, i, o)[1]

    with pytest.raises(ConversionError, match="results after the first"):
        scripted(f)
