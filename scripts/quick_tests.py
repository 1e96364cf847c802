#!/usr/bin/env python3
"""Prints the `cargo test` options that pick the integration tests which need no cluster or tool.

Those are the ones of each package that does not use the harness. Only the harness starts a cluster or
finds a tool.
"""

import json
import subprocess

HARNESS = "startline-harness"


def main() -> None:
    metadata = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"])
    options: list[str] = []
    for package in json.loads(metadata)["packages"]:
        if all(crate["name"] != HARNESS for crate in (package, *package["dependencies"])):
            options += [f"--test={it['name']}" for it in package["targets"] if "test" in it["kind"]]
    print(*options)


if __name__ == "__main__":
    main()
