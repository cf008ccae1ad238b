import pytest
import torch
import torchvision
from support import scripted, traced


@pytest.mark.parametrize("convert", [scripted, traced])
def test_resnet18_is_short_source_that_takes_other_sizes(convert):
    calls = (torch.randn(1, 3, 32, 32),), (torch.randn(2, 3, 48, 40),)
    code = convert(torchvision.models.resnet18().eval(), *calls).code
    assert code.count("\nclass ") <= 3
    assert len(code.splitlines()) <= 110
