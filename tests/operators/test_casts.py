import pytest
import torch
from support.conversions import Method, traced
from support.tensor_formulas import DTYPES, check_all, methods, split

from x2gen import ConversionError

SAMPLES = [torch.tensor([[-2.7, 0, 1.5], [3, 0.2, 9]]).t().to(d) for d in DTYPES]


def test_casts_and_copies():
    formulas = """
        a.float(); a.long(); a.half(); a.to(torch.bool); a.to(b); a.type_as(b); a.clone()
        a.to(b.dtype); a.to(b.device); a.to(b.device, b.dtype); a.to(dtype=torch.int32)
        a.to("cpu", torch.double, copy=True); a.to(b, copy=flag); a.detach(); a.data; a.cpu()
        torch.fill(a, 3); torch.fill(a, b[0, 0]); torch.ops.aten.copy(a, b[0])
        torch.ops.aten.zero(a); torch.ops.aten._to_copy(a, dtype=torch.long)
        torch.result_type(a, b); torch.result_type(a, 1.5); torch.can_cast(a.dtype, b.dtype)
        torch.promote_types(a.dtype, b.dtype); a.to(torch.result_type(a, b))
        torch.as_tensor(a, dtype=b.dtype); a.to(torch.long if flag else None)
        torch._cast_Float(a); torch._cast_Long(a); torch._cast_Byte(a.abs()); a.to_dense()
    """
    calls = [(a, b, a.dtype == b.dtype) for a in SAMPLES for b in SAMPLES]
    check_all(formulas, calls, "a, b, flag: bool")


def test_results_share_memory_as_in_pytorch():
    results = """
        a.float(); a.type_as(b); a.to(b); a.detach(); a.data; a.cpu(); a.clone()
        a.to(b, copy=True); torch.as_tensor(a); torch.dropout(a, 0.5, a.size(0) > 9)
        a + 0; a * 1; a.floor(); a.nan_to_num(); a.trunc(); a.clamp(min=-9)
    """
    bodies = [f"y = {r}\n y[0] = 7\n return a, y" for r in split(results)]
    converted = methods(bodies, "a, b")
    for a in (SAMPLES[0].clone(), SAMPLES[2].clone()):
        converted.check(*[Method(f"f{i}", (a, SAMPLES[0])) for i in range(len(bodies))])


def test_a_write_after_a_change_of_memory_format_is_refused():
    body = "a.to(torch.float, memory_format=torch.channels_last).add_(1)\n return a"
    with pytest.raises(ConversionError, match="memory format"):
        methods([body], "a")


def test_traced_casts():
    def casts(a, b):
        return a.to(b), a.to("cpu"), a.type(torch.int32), a.bool(), a.to(b, copy=True)

    traced(casts, (SAMPLES[0], SAMPLES[1]), (SAMPLES[2], SAMPLES[1]))
