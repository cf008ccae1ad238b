"""Random programs, each run in PyTorch and in Paddle on several inputs."""

import pytest
import torch
from hypothesis import HealthCheck, Phase, assume, given, seed, settings
from programs import cases
from support import from_python, scripted

from x2gen import ConversionError

BATCH = 50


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
            scripted(function, *calls, may_raise=True)
        except ConversionError as error:
            refused.append(f"{text}\n{error}")

    check()
    assert len(refused) <= 0.02 * BATCH, refused
