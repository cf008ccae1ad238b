"""Matrix and tensor products."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from x2gen.runtime.gradients import as_like_batches
from x2gen.runtime.joining import of_one_dtype
from x2gen.runtime.promotion import promote, widen, widened, with_dtype
from x2gen.runtime.reduction import reduce_sum, stretch
from x2gen.runtime.shape import is_empty


def integer_digits(x: Tensor) -> list[Tensor]:
    """An integer as four signed digits in base 2**16, lowest first, in float64."""
    rest, base, digits = x.astype("int64"), paddle.full([], 2**16, "int64"), []
    for _ in range(4):
        digit = rest % base
        digit = paddle.where(digit < 2**15, digit, digit - base)
        digits.append(digit.astype("float64"))
        rest = (rest - digit) // base
    return digits


def matmul(x: Tensor, other: Tensor) -> Tensor:
    """Paddle multiplies integers in float32, and lacks half precision on a CPU."""
    x, other = as_like_batches(x, other)
    if is_empty(x) or is_empty(other):
        x = with_dtype(x, other.dtype)
    if x.is_floating_point() or x.is_complex():
        return widened(paddle.matmul, x, widen(other))
    left, right = integer_digits(x), integer_digits(other)
    total = paddle.zeros([], "int64")
    for place in (3, 2, 1, 0):
        total = total * paddle.full([], 2**16, "int64")
        for index in range(place + 1):
            total = total + (left[index] @ right[place - index]).astype("int64")
    return with_dtype(total, x.dtype)


def matmul_chain(tensors: Sequence[Tensor]) -> Tensor:
    """The product of all the matrices, from the left."""
    return functools.reduce(matmul, tensors) if len(tensors) > 1 else tensors[0].clone()


def grouped_mm(x: Tensor, mat2: Tensor, offs: Tensor | None = None) -> Tensor:
    """One product a group, as in a mixture of experts. `offs` has each group's end."""
    if offs is None:
        return matmul(x, mat2)
    if x.ndim == 3:
        return grouped_mm(mat2.mT, x.mT, offs).mT.clone()
    ends = offs.tolist() if paddle.in_dynamic_mode() else offs.astype("int64").unbind()
    spans = list(zip([0, *ends], ends))
    if mat2.ndim == 2:
        return paddle.stack([matmul(x[:, a:b], mat2[a:b]) for a, b in spans])
    rows = [
        matmul(x[a:b], mat2[group])
        for group, (a, b) in enumerate(spans)
        if not isinstance(b, int) or a < b
    ]
    unused = paddle.zeros([x.shape[0] - ends[-1], mat2.shape[2]], x.dtype)
    return paddle.concat([*rows, unused])


def scaled_sum(x: Tensor, product: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * x + alpha * product`, in which `beta=0` drops NaN too."""
    x, product = promote(x, product)
    result = widen(product) * widen(with_dtype(alpha, x.dtype))
    if beta != 0:
        result = result + widen(x) * widen(with_dtype(beta, x.dtype))
    return with_dtype(result, x.dtype)


def broadcast_product(x: Tensor, other: Tensor) -> Tensor:
    x, other = promote(x, other)
    return widened(paddle.multiply, x, widen(other))


def outer(x: Tensor, vec2: Tensor) -> Tensor:
    """Promotes, and takes integers and booleans."""
    return broadcast_product(x.unsqueeze(1), vec2)


def vecdot(x: Tensor, y: Tensor, dim: int = -1) -> Tensor:
    """The sum along `dim` of `conj(x) * y`, for every dtype."""
    products = broadcast_product(x.conj() if x.is_complex() else x, y)
    return reduce_sum(products, dim, dtype=products.dtype)


def kron(x: Tensor, other: Tensor) -> Tensor:
    """Promotes, and takes booleans, 0-dim and empty tensors."""
    x, other = promote(x, other)
    if x.ndim == 0 or other.ndim == 0:
        return broadcast_product(x, other)
    return widened(paddle.kron, x, widen(other))


def cross(x: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """Broadcasts. With no `dim`, takes the first axis of size 3."""
    axis = list(x.shape).index(3) if dim is None else dim
    a, b = widen(x), widen(other)

    def turned(v: Tensor) -> Tensor:  # `roll` has no second derivative
        return paddle.concat([stretch(v, axis, 1, 3), stretch(v, axis, 0, 1)], axis)

    return with_dtype(turned(a * turned(b) - turned(a) * b), x.dtype)


def as_matrices(
    x: Tensor, batch: list[int], rows: list[int], columns: list[int]
) -> Tensor:
    """`x` with the axes `rows` merged into one, and `columns` into the last."""
    sizes = [x.shape[axis] for axis in batch]
    sizes += [math.prod([x.shape[axis] for axis in axes]) for axes in (rows, columns)]
    return (x.transpose(batch + rows + columns) if x.ndim > 1 else x).reshape(sizes)


def contract(
    a: Tensor, b: Tensor, summed: Sequence[list[int]], batch: Sequence[list[int]]
) -> Tensor:
    """Sum over pairs of axes. The result has the batch axes, those of `a`, those of `b`."""
    for i, j in zip(summed[0], summed[1]):
        if isinstance(a.shape[i], int) and a.shape[i] == 1:
            b = reduce_sum(b, j, keepdim=True)
        elif isinstance(b.shape[j], int) and b.shape[j] == 1:
            a = reduce_sum(a, i, keepdim=True)
    a, b = of_one_dtype([a, b])
    rows = [axis for axis in range(a.ndim) if axis not in summed[0] + batch[0]]
    columns = [axis for axis in range(b.ndim) if axis not in summed[1] + batch[1]]
    product = matmul(
        as_matrices(a, batch[0], rows, summed[0]),
        as_matrices(b, batch[1], summed[1], columns),
    )
    sizes = [a.shape[axis] for axis in rows] + [b.shape[axis] for axis in columns]
    return product.reshape(list(product.shape[:-2]) + sizes)


def tensordot(
    x: Tensor, other: Tensor, dims_self: Sequence[int], dims_other: Sequence[int]
) -> Tensor:
    """Takes integers, and gives a 0-dim tensor where no axis is left."""
    summed = [[i % x.ndim for i in dims_self], [j % other.ndim for j in dims_other]]
    return with_dtype(contract(x, other, summed, [[], []]), x.dtype)


def inner(x: Tensor, other: Tensor) -> Tensor:
    """Takes integers and empty tensors."""
    if x.ndim == 0 or other.ndim == 0:
        return broadcast_product(x, other)
    return tensordot(x, other, [-1], [-1])


def einsum_labels(term: str, rank: int) -> list[Any]:
    """A letter for each axis; those of an ellipsis are numbered from its end."""
    before, _, after = term.partition("...")
    return [*before, *range(len(before) + len(after) - rank, 0), *after]


def einsum_operand(
    x: Tensor, labels: list[Any], needed: list[Any]
) -> tuple[Tensor, list[Any]]:
    """Take the diagonal of each repeated label, and sum over those not `needed`."""
    for label in list(labels):
        if labels.count(label) > 1:
            first, second = [i for i, other in enumerate(labels) if other == label][:2]
            x = x.diagonal(0, first, second)
            labels = (
                labels[:first]
                + labels[first + 1 : second]
                + labels[second + 1 :]
                + [label]
            )
    unused = [axis for axis, label in enumerate(labels) if label not in needed]
    x = reduce_sum(x, unused) if unused else x
    return x, [label for label in labels if label in needed]


def einsum(equation: str, tensors: Sequence[Tensor]) -> Tensor:
    """Takes integers and a summed ellipsis, and orders capitals first, unlike Paddle's."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = [einsum_labels(t, x.ndim) for t, x in zip(inputs.split(","), tensors)]
    if not arrow:
        once = [c for c in inputs if c.isalpha() and inputs.count(c) == 1]
        output = "..." + "".join(sorted(once))
    spread = {label for term in terms for label in term if isinstance(label, int)}
    rank = len(output) - 3 + len(spread) if "..." in output else len(output)
    wanted = einsum_labels(output, rank)
    result, labels = einsum_operand(tensors[0], terms[0], sum(terms[1:], wanted))
    for index in range(1, len(terms)):
        later = sum(terms[index + 1 :], wanted)
        x, own = einsum_operand(tensors[index], terms[index], later + labels)
        summed = [label for label in labels if label in own and label not in later]
        batch = [label for label in labels if label in own and label in later]
        result = contract(
            result,
            x,
            [[side.index(label) for label in summed] for side in (labels, own)],
            [[side.index(label) for label in batch] for side in (labels, own)],
        )
        labels = batch + [
            label for label in labels + own if label not in summed + batch
        ]
    if labels != wanted:
        result = result.transpose([labels.index(label) for label in wanted])
    return result


def trilinear(
    i1: Tensor,
    i2: Tensor,
    i3: Tensor,
    expand1: Sequence[int],
    expand2: Sequence[int],
    expand3: Sequence[int],
    sumdim: Sequence[int],
) -> Tensor:
    """The product of three tensors, each with axes added, summed over `sumdim`."""
    rank = i1.ndim + len(expand1)
    terms = []
    for absent in (expand1, expand2, expand3, sumdim):
        axes = [axis for axis in range(rank) if axis not in [a % rank for a in absent]]
        terms.append("".join([chr(ord("a") + axis) for axis in axes]))
    return einsum(",".join(terms[:3]) + "->" + terms[3], [i1, i2, i3])
