"""Random programs, each run in PyTorch and in Paddle on several inputs, and backwards."""

import copy

import pytest
import torch
from hypothesis import HealthCheck, Phase, assume, given, seed, settings
from support.conversions import convert_file, from_python, save
from support.gradients import learning_copies, same_backward
from support.random_programs import cases
from torch.utils._pytree import tree_leaves

from x2gen import ConversionError

BATCH = 50


def is_defined(reference, call):
    """Saving has a fault that can leave a carried value unset, and PyTorch then fails."""
    try:
        with torch.jit.optimized_execution(False):
            reference(*copy.deepcopy(call))
    except torch.jit.Error:  # the program's own raise or assert
        return True
    except RuntimeError as error:
        return "but got None" not in str(error)
    return True


def has_gradients(reference, call):
    """PyTorch rejects a write into a tensor that its backward pass needs."""
    args = [x.clone() if torch.is_tensor(x) else x for x in learning_copies(call)]
    try:
        with torch.jit.optimized_execution(False):
            results = tree_leaves(reference(*args))
        sum(x.sum() for x in results if torch.is_tensor(x)).backward()
    except (AttributeError, RuntimeError, torch.jit.Error):
        return False
    return True


@pytest.mark.parametrize(
    "batch",
    [*range(4), *(pytest.param(n, marks=pytest.mark.sweep) for n in range(4, 100))],
)
def test_generated_programs_match_or_are_rarely_refused(batch):
    refused, without_gradient = [], []

    @seed(batch)
    @settings(
        max_examples=BATCH,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases)
    def check(case):
        text, calls = case
        try:
            function = torch.jit.script(from_python(text))
        except RuntimeError:  # it assigns None to a variable that a test has narrowed
            assume(False)
        try:
            converted = convert_file(save(function))
        except ConversionError as error:
            refused.append(f"{text}\n{error}")
            return
        defined = [call for call in calls if is_defined(converted.reference, call)]
        assume(defined)
        converted.check(*defined, may_raise=True)
        if has_gradients(converted.reference, defined[0]):
            try:
                same_backward(converted, *defined[0])
            except RuntimeError as error:
                assert "modified by an inplace operation" in str(error)
                without_gradient.append(text)

    check()
    assert len(refused) <= 0.02 * BATCH, refused
    assert len(without_gradient) <= 0.02 * BATCH, without_gradient
