"""Software bills of materials in CycloneDX, written by syft."""

from __future__ import annotations

import json
import re
import tempfile
from pathlib import Path

from programs import output
from project import CARGO_METADATA, CLI, FUNCTIONS, IN_IMAGE, ROOT, version

LOCKED_CRATE = re.compile(r'\[\[package\]\]\nname = "(.+)"\nversion = "(.+)"\n(?:.+\n)*')


def of_crates() -> bytes:
    """Of the crates in the programs. The lock file also has those that only tests use."""
    shipped, lock = shipped_crates(), (ROOT / "Cargo.lock").read_text()
    kept = [crate[0] for crate in LOCKED_CRATE.finditer(lock) if crate.groups() in shipped]
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "Cargo.lock").write_text("\n".join(kept))
        return scan(f"dir:{scratch}", "startline")


def of_image(archive: Path) -> bytes:
    """Of the system packages in an image."""
    return scan(f"docker-archive:{archive}", archive.stem)


def shipped_crates() -> set[tuple[str, str]]:
    """The name and version of each crate that a shipped program links on any platform."""
    metadata = json.loads(output(*CARGO_METADATA, "--locked"))
    crates = {crate["id"]: crate for crate in metadata["packages"]}
    dependencies = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    programs = {CLI, *FUNCTIONS, *IN_IMAGE}
    to_visit = [key for key in metadata["workspace_members"] if crates[key]["name"] in programs]
    linked = set()
    while to_visit:
        if (key := to_visit.pop()) not in linked:
            linked.add(key)
            to_visit += [
                dependency["pkg"]
                for dependency in dependencies[key]
                if any(use["kind"] is None for use in dependency["dep_kinds"])
            ]
    return {(crates[key]["name"], crates[key]["version"]) for key in linked}


def scan(source: str, name: str) -> bytes:
    names = (f"--source-name={name}", f"--source-version={version()}")
    # File entries would name the scratch folder.
    settings = {"SYFT_CHECK_FOR_APP_UPDATE": "false", "SYFT_FILE_METADATA_SELECTION": "none"}
    return output("syft", "scan", source, *names, "--output=cyclonedx-json", env=settings).encode()
