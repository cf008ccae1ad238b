"""Random programs, each run in PyTorch and in Paddle on several inputs."""

import copy

import pytest
import torch
from hypothesis import HealthCheck, Phase, assume, given, seed, settings
from support.conversions import convert_file, from_python, save
from support.random_programs import cases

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


@pytest.mark.parametrize(
    "batch",
    [*range(4), *(pytest.param(n, marks=pytest.mark.sweep) for n in range(4, 100))],
)
def test_generated_programs_match_or_are_rarely_refused(batch):
    refused = []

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

    check()
    assert len(refused) <= 0.02 * BATCH, refused
