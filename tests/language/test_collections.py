import pytest
from support.plain_expressions import check_expression, split

VALUES = {
    "a": ("List[int]", [[], [3, 1, 3], [0]]),
    "b": ("List[int]", [[], [3, 1, 3]]),
    "xs": ("List[float]", [[], [0.5, -1.0]]),
    "ps": ("List[bool]", [[], [True, False], [True]]),
    "d": ("Dict[str, int]", [{}, {"b": 1, "a": 2}]),
    "k": ("str", ["a", "z"]),
    "i": ("int", [-4, -1, 0, 1, 3]),
    "o": ("Optional[int]", [None, 2]),
    "u": ("Union[int, bool, List[int], List[str]]", [1, True, [1], ["a"]]),
}
EXPRESSIONS = """
    len(a); a[i]; a[i:]; a[:i]; a[::2]; a[i::-1]; a + b; a * 2; abs(i) * a; a == b; a != b
    i in a; a.count(i); a.index(i); sorted(a); min(a); max(xs); min(a, b); sum(a); sum(xs)
    sum(ps); any(ps); all(ps); any(a); list(a); bool(len(a)); [e * e for e in a]
    c = a.copy() -> c.append(i) -> a, c; c = a -> c.append(i) -> a; a.extend(b) -> a
    a.extend(a) -> a; a.insert(i, 9) -> a; a.pop(), a; a.pop(i), a; a.remove(i) -> a
    a.reverse() -> a; a.sort() -> a; a.sort(reverse=True) -> a; a.clear() -> a
    a[i] = 7 -> a; del a[i] -> a; c = a -> c += b -> a; c = a -> c *= 2 -> a
    n = len(a) -> a.append(n) -> n, len(a); p, q, r = a -> q; p, *q = (i, 2, k) -> q
    (i, k)[1]; (i, k, 2)[1:]; (i, 2) == (1, 2); (i, i + 1)[i]; (i,); [[i], a][1]
    len(d); d[k]; k in d; d.get(k); d.get(k, i); list(d.keys()); list(d.values())
    list(d.items()); d.pop(k), d; d.pop(k, i), d; d.popitem(), d; d.setdefault(k, i), d
    d[k] = i -> d; del d[k] -> d; d.update({k: i}) -> d; d.clear() -> d; dict([(k, i)])
    e = d.copy() -> e[k] = i -> d, e; {n: v + 1 for n, v in d.items()}; {k: i, "a": 0}
    c = d.keys() -> d[k] = i -> c; [n for n in d]; [m + n for m, n in zip(a, b)]
    [m * n for m, n in enumerate(a)]; o is None; i if o is None else o + 1
    torch.jit._unwrap_optional(o); isinstance(u, int); isinstance(u, bool)
    isinstance(u, List[int]); isinstance(u, list); isinstance(u, (int, List[str]))
    torch.device("cpu").type; torch.device("cuda:1").index; torch.is_grad_enabled()
"""


@pytest.mark.parametrize("expression", split(EXPRESSIONS))
def test_collections_follow_torchscript(expression):
    check_expression(expression, VALUES)
