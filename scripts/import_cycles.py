#!/usr/bin/env python3
"""Fails if the files of a crate import each other in a circle. Arguments: folders with a lib.rs."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]


def module_of(file: Path, root: Path) -> Module:
    parts = file.relative_to(root).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib") else parts


def paths(source: str) -> Iterator[Module]:
    """Each path in the source, with the braces of `use` trees multiplied out."""
    stack: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+(?:::)?|\S", source):
        if token == "{":
            stack.append(path)
        elif token.endswith("::"):
            path += (token[:-2],)
        else:
            if token.isidentifier() or token == "*":
                yield (*path, token)
            elif token == "}":
                stack = stack[:-1] or [()]
            path = stack[-1]


def imports(file: Path, own: Module, modules: set[Module]) -> set[Module]:
    # Inline tests may import what they like.
    source = file.read_text().partition("#[cfg(test)]")[0]
    source = re.sub(r'"(?:\\.|[^"\\])*"|//[^\n]*', "", source, flags=re.DOTALL)
    starts = {"crate": (), "super": own[:-1], "self": own}
    found = set()
    for first, *rest in paths(source):
        start = starts.get(first, (*own, first))
        if rest and start in modules:
            full = (*start, *rest)
            found.add(max((it for it in modules if full[: len(it)] == it), key=len))
    return found - {own}


def circle(root: Path) -> list[Module]:
    files = {module_of(file, root): file for file in root.rglob("*.rs") if file.name != "main.rs"}
    graph = {own: imports(file, own, set(files)) for own, file in files.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def main() -> int:
    circles = {root: circle(Path(root)) for root in sys.argv[1:]}
    for root, modules in circles.items():
        if modules:
            names = " -> ".join("::".join(("crate", *module)) for module in modules)
            print(f"{root} has an import circle: {names}", file=sys.stderr)
    return int(any(circles.values()))


if __name__ == "__main__":
    sys.exit(main())
