#!/usr/bin/env python3
"""Pushes a release's image and charts to a registry, and writes the files to attach to it."""

from __future__ import annotations

import argparse
import hashlib
import re
import sys
from pathlib import Path

import sbom
from image import PLATFORMS
from programs import PackagingError, output
from project import FUNCTIONS, ROOT, Artifacts, version
from stamped import charts, terraform_module

SYSTEMS = ("linux", "macos")
# A host, which a dot or a port tells from a path, and then the path.
REGISTRY = re.compile(r"(?=[^/]*[.:])[a-z0-9.-]+(:\d+)?(/[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*)*")

IMAGES = {machine: f"startline-image-{machine}.tar" for machine in PLATFORMS}
ATTACHED_AS_BUILT = (
    *(f"{function}-{machine}.zip" for function in FUNCTIONS for machine in PLATFORMS),
    *(f"startline-cli-{system}-{machine}.tar.gz" for system in SYSTEMS for machine in PLATFORMS),
    *IMAGES.values(),
)


def parse_registry(text: str) -> str:
    """Registries take only lower case, and a GitHub owner's name may have capitals."""
    registry = re.sub(r"^(oci|https)://", "", text.strip().lower()).rstrip("/")
    if not REGISTRY.fullmatch(registry):
        # Not quoted, since it may hold a password.
        raise PackagingError("the registry must be a host and a path, as in example.com/acme")
    return registry


def release(parts: Path, registry: str, out: Path) -> None:
    """Nothing is pushed until every file has been made."""
    if missing := [name for name in ATTACHED_AS_BUILT if not (parts / name).is_file()]:
        raise PackagingError(f"{parts} lacks {', '.join(missing)}: see docs/releases.md")
    image, archives = f"{registry}/startline", {it: parts / name for it, name in IMAGES.items()}
    stamped_charts = dict(charts(image))
    files = {**stamped_charts, **dict(other_files(parts, image))}
    files["SHA256SUMS"] = checksums(files)
    out.mkdir(parents=True, exist_ok=True)
    if strays := sorted(it.name for it in out.iterdir() if it.name not in files):
        raise PackagingError(f"{out} holds {', '.join(strays)}, from no or another release")
    refuse_to_replace(image, archives)
    for name, data in files.items():
        (out / name).write_bytes(data)
        print(out / name)

    push_image(image, archives)
    for name in stamped_charts:
        output("helm", "push", out / name, f"oci://{registry}/charts")
    print(f"Pushed {image}:{version()}, and the charts to oci://{registry}/charts")


def other_files(parts: Path, image: str) -> Artifacts:
    yield from ((name, (parts / name).read_bytes()) for name in ATTACHED_AS_BUILT)
    yield from terraform_module(parts, image)
    yield "startline-crates.cdx.json", sbom.of_crates()
    for name in IMAGES.values():
        yield f"{Path(name).stem}.cdx.json", sbom.of_image(parts / name)


def checksums(files: dict[str, bytes]) -> bytes:
    lines = (f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    return "".join(lines).encode()


def tag_for(image: str, machine: str) -> str:
    return f"{image}:{version()}-{PLATFORMS[machine]}"


def refuse_to_replace(image: str, archives: dict[str, Path]) -> None:
    """The same files may be pushed again, so that a release which failed halfway can go on."""
    for machine, archive in archives.items():
        try:
            pushed = output("crane", "digest", tag_for(image, machine))
        except PackagingError:
            # It is not there. Any other cause will fail the push too.
            continue
        if pushed != output("crane", "digest", "--tarball", archive):
            raise PackagingError(
                f"{tag_for(image, machine)} is already another image: raise the version in "
                "Cargo.toml, or delete that tag if the release was never announced"
            )


def push_image(image: str, archives: dict[str, Path]) -> None:
    for machine, archive in archives.items():
        output("crane", "push", archive, tag_for(image, machine))
    manifests = (f"--manifest={tag_for(image, machine)}" for machine in archives)
    output("crane", "index", "append", *manifests, f"--tag={image}:{version()}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("registry", help="a host and a path, such as registry.example.com/acme")
    parser.add_argument("--parts", type=Path, default=ROOT / "dist", help="the built files")
    parser.add_argument("--out", type=Path, default=ROOT / "dist" / "release")
    options = parser.parse_args()
    try:
        release(options.parts.resolve(), parse_registry(options.registry), options.out.resolve())
    except (PackagingError, OSError) as error:
        print(f"Could not release: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
