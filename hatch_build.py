"""Put cli.py and templates/ inside the package, so a wheel has one top-level name."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PackageRootFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable install finds them in the checkout; a copy would shadow it.
        if version == "standard":
            for name in ("cli.py", "templates"):
                build_data["force_include"][name] = f"x2gen/{name}"
