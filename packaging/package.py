#!/usr/bin/env python3
"""Turns built programs and the charts into release files. `make package` runs it."""

from __future__ import annotations

import argparse
import json
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from archive import File, gzipped, tarred, zipped
from image import executable, oci_archive, system_files
from programs import PackagingError, architecture, check_loads_on_lambda, output

ROOT = Path(__file__).resolve().parent.parent
FUNCTIONS = ("startline-webhook", "startline-redrive", "startline-sweeper")
IN_IMAGE = ("startline-agent", "startline-webhook", "startline-sweeper")
# A number, so that the kubelet can tell that it is not root.
NON_ROOT = "65532:65532"

Artifacts = Iterator[tuple[str, bytes]]


def version() -> str:
    manifest = ROOT / "Cargo.toml"
    metadata = output(
        "cargo", "metadata", "--no-deps", "--format-version=1", "--manifest-path", manifest
    )
    versions = {crate["name"]: crate["version"] for crate in json.loads(metadata)["packages"]}
    return str(versions["startline-agent"])


def built(folder: Path, names: tuple[str, ...]) -> list[Path]:
    for name in names:
        if not (folder / name).is_file():
            raise PackagingError(f"{folder / name} is missing: `make package` builds it")
    return [folder / name for name in names]


def lambda_zips(folder: Path, *, any_glibc: bool) -> Artifacts:
    for function in built(folder, FUNCTIONS):
        if not any_glibc:
            check_loads_on_lambda(function)
        name = f"{function.name}-{architecture(function)}.zip"
        yield name, zipped({"bootstrap": executable(function)})


def container_image(folder: Path) -> Artifacts:
    programs, tag = built(folder, IN_IMAGE), version()
    ours = {f"usr/local/bin/{program.name}": executable(program) for program in programs}
    ours["usr/share/doc/startline/LICENSE"] = File((ROOT / "LICENSE").read_bytes())
    settings = {
        "User": NON_ROOT,
        "Env": ["PATH=/usr/local/bin"],
        "Cmd": ["startline-agent"],
        "Labels": {
            "org.opencontainers.image.title": "Startline",
            "org.opencontainers.image.version": tag,
        },
    }
    machine, layers = architecture(programs[0]), [system_files(programs), ours]
    archive = oci_archive(f"localhost/startline:{tag}", machine, layers, settings)
    yield f"startline-image-{machine}.tar", archive


def charts() -> Artifacts:
    tag = version()
    with tempfile.TemporaryDirectory() as scratch:
        folders = sorted(chart.parent for chart in ROOT.glob("charts/*/Chart.yaml"))
        output("helm", "package", *folders, "--version", tag, "--app-version", tag, "-d", scratch)
        for chart in sorted(Path(scratch).iterdir()):
            yield chart.name, without_times(chart)


def without_times(chart: Path) -> bytes:
    with tarfile.open(chart) as archive:
        contents = {entry.name: archive.extractfile(entry) for entry in archive}
        files = {name: File(content.read()) for name, content in contents.items() if content}
    return gzipped(tarred(files, with_folders=False))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=("zips", "image", "charts"))
    parser.add_argument("--programs", type=Path, default=ROOT / "target" / "release")
    parser.add_argument("--out", type=Path, default=ROOT / "dist")
    parser.add_argument("--any-glibc", action="store_true", help="for zips that stay off Lambda")
    options = parser.parse_args()
    artifacts = {
        "zips": lambda_zips(options.programs, any_glibc=options.any_glibc),
        "image": container_image(options.programs),
        "charts": charts(),
    }
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        for kind in options.kinds:
            for name, data in artifacts[kind]:
                (options.out / name).write_bytes(data)
                print(f"{options.out / name}  {len(data) / 1e6:.2f} MB")
    except (PackagingError, OSError) as error:
        print(f"Could not package: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
