"""The user's methods and branches that no call reached."""

from __future__ import annotations

from x2gen.ir.program import Program
from x2gen.parser.signatures import unmangled
from x2gen.verify.probes import Site, SiteKind
from x2gen.verify.reference import Outcome


def unreached(
    program: Program, sites: list[Site], outcomes: list[Outcome]
) -> list[str]:
    """Only the outermost. A class's instances count as one."""
    converted = {
        unmangled(f"{f.scope}.{f.name}")
        for f in program.functions()
        if not f.is_library
    }
    reached = {_label(site) for outcome in outcomes for site in outcome.reached}
    found = [
        _label(site)
        for site in sites
        if site.kind in (SiteKind.FUNCTION, SiteKind.BRANCH, SiteKind.LOOP)
        and site.function in converted
        and (site.outer is None or _label(site.outer) in reached)
    ]
    return [label for label in dict.fromkeys(found) if label not in reached]


def _label(site: Site) -> str:
    *scope, name = site.function.split(".")
    is_method = bool(scope) and scope[-1].lstrip("_")[:1].isupper()
    function = f"{scope[-1]}.{name}()" if is_method else f"{name}()"
    if site.kind is SiteKind.FUNCTION:
        return function
    part = "the loop" if site.kind is SiteKind.LOOP else f"the {site.detail} branch"
    place = " ".join(filter(None, [str(site.source), site.source.text]))
    return f"{part} in {function}" + (f", at {place}" if place else "")
