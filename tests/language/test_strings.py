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
