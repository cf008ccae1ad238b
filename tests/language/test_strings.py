import pytest
from support.plain_expressions import check_expression, split

VALUES = {
    "s": (
        "str",
        ["", "a", "a.b.a", " Two  words\n", "é.É", "-12", "Ab Cd", "A1", "x\ty\r\nz"],
    ),
    "w": ("str", ["", "a b", " Two  words\n", "x\ty\r\nz\n\n"]),
    "t": ("str", ["a", ".", " ", "b.a"]),
    "i": ("int", [-2, 0, 1, 7]),
    "x": ("float", [1.0, 0.1, -2.5e20]),
    "xs": ("List[float]", [[], [1.0, 0.5]]),
}
EXPRESSIONS = """
    len(s); s + t; s == t; s < t; t in s; t[i]; t[i:]; t[:i]; t[::-1]; list(t); ord(t)
    chr(i + 65); s.upper(); s.lower(); s.swapcase(); s.title(); s.capitalize(); s.strip()
    s.strip(t); s.lstrip(t); s.rstrip(); w.split(); s.split(t); s.split(t, 1); s.rsplit(t, 1)
    s.rsplit(); w.split(None, 1); w.splitlines(); w.splitlines(True); s.partition(t)
    s.rpartition(t); t.join([s, s]); s.replace(t, "_"); s.replace(t, "_", 1); s.find(t)
    s.rfind(t); s.find(t, i); s.find(t, 0, i); s.rfind(t, i); s.index(t); s.rindex(t)
    s.count(t); s.count(t, i); s.startswith(t); s.endswith(t); (s + t).startswith(t, min(i, 1))
    s.endswith(t, 0, i); s.isalnum(); s.isalpha(); s.isdigit(); s.isdecimal()
    s.isnumeric(); s.isspace(); s.islower(); s.isupper(); s.istitle(); s.isidentifier()
    s.isprintable(); s.center(abs(i)); s.center(8, "*"); s.ljust(i); s.rjust(i, "0"); s.zfill(i)
    s.expandtabs(); s.expandtabs(2); int(s); float(s); "{} of {}".format(i, s)
    "{{{}}}".format(s); "'{}\\"".format(x); "{}".format(xs); (t + "{}").format(i); str(xs)
    str((i, s)); "%d: %s" % (i, s); "%f" % x; "100%% %s" % x; "{}".format(s + "a")
"""


@pytest.mark.parametrize("expression", split(EXPRESSIONS))
def test_strings_follow_torchscript(expression):
    check_expression(expression, VALUES)


# Each is given `a` and `b`, the two sides of a cut through `s`, and `c`, a piece of `t`.
ON_PIECES = """
    a; len(a); a + b; b + a; a + "x" + b; a == c; a < c; b >= s; b > "z"
    list(b); s[::-1]; s[i]; ord(s[i]); chr(200 + i); chr(955); a.upper()
    b.title(); b.capitalize(); b.swapcase(); a.isalpha(); b.islower(); a.isprintable()
    b.isidentifier(); b.isspace(); b.isdigit(); s.strip(c); s.lstrip(t); s.rstrip("όç"); b.strip()
    s.split(c); s.rsplit(c, 1); b.split("ό"); b.split(); s.splitlines(); b.splitlines(True)
    s.partition(c); s.rpartition(c); "".join([a, b]); c.join([a, b]); "-".join([a, b])
    s.replace(c, ""); (a + "-" + b).replace("-", ""); s.replace(c, b, 1); a.replace("λ", "x")
    s.find(c); b.rfind("ό"); s.find(c, 1); s.count(c); s.startswith(a); s.endswith(b); c in s
    s.endswith(c); a.center(5, "*"); a.ljust(4, s[0]); b.rjust(9); a.zfill(3); b.expandtabs(4)
    "{}{}".format(a, b); "{}-{}".format(a, b); (a + "{}").format(b); "%s%s" % (a, b); "ό" in b
    "%c%s" % (206, b); str([a, b]); sorted([a, b, c, s]); {s: 1, a: 2}.get(a + b, 0)
    [s, a].index(a + b); "λ"[:1] + b; s.startswith("λ"[0])
"""


@pytest.mark.parametrize("expression", split(ON_PIECES))
def test_strings_may_be_cut_through_a_letter(expression):
    """PyTorch cannot return a piece, so its bytes are compared, and its equality."""
    values = {
        "s": ("str", ["λόγος", "é…\té\u2028€", "a😀λ"]),
        "t": ("str", ["λ", "ό", "é"]),
        "i": ("int", [1, 2, 3]),
    }
    steps = [
        "a, b, c = s[:i], s[i:], t[i % 2 : 2]",
        f"shown = str({expression})",
        "[ord(x) for x in list(shown)], shown == shown[:], shown == s",
    ]
    check_expression(" -> ".join(steps), values)


ON_EACH_BYTE = """
    s.split(); s.splitlines(); s.strip(); s.lstrip(); s.title(); s.swapcase(); s.expandtabs()
    c.isspace(), c.isalnum(), c.isnumeric(), c.isprintable(), s.isidentifier(), s.istitle()
"""


@pytest.mark.parametrize("expression", split(ON_EACH_BYTE))
def test_each_byte_is_of_the_class_that_torchscript_gives_it(expression):
    steps = ["c = chr(i)", "s = c + 'a' + c + 'b'"]
    shown = f"[ord(x) for x in list(str(({expression})))]"
    check_expression(" -> ".join([*steps, shown]), {"i": ("int", range(256))})
