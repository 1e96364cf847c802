"""What the project ships, and under which version."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from pathlib import Path

from programs import output

ROOT = Path(__file__).resolve().parent.parent
CLI = "startline"
FUNCTIONS = ("startline-webhook", "startline-redrive", "startline-sweeper")
IN_IMAGE = ("startline-agent", "startline-webhook", "startline-sweeper", "startline-history")
CARGO_METADATA = ("cargo", "metadata", "--format-version=1", "--manifest-path", ROOT / "Cargo.toml")

# Release files, by name.
Artifacts = Iterator[tuple[str, bytes]]


@functools.cache
def version() -> str:
    crates = json.loads(output(*CARGO_METADATA, "--no-deps"))["packages"]
    return str(next(crate["version"] for crate in crates if crate["name"] == CLI))
