#!/usr/bin/env python3
"""Turns built programs and the charts into release files. `make package` runs it."""

from __future__ import annotations

import argparse
import platform
import sys
from pathlib import Path

from archive import File, gzipped, tarred, zipped
from image import executable, oci_archive, system_files
from programs import PackagingError, architecture, check_loads_on_lambda
from project import CLI, FUNCTIONS, IN_IMAGE, ROOT, Artifacts, version
from stamped import charts, terraform_module

# A number, so that the kubelet can tell that it is not root.
NON_ROOT = "65532:65532"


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


def command_line(folder: Path) -> Artifacts:
    (program,) = built(folder, (CLI,))
    system = platform.system().lower().replace("darwin", "macos")
    machine = platform.machine().replace("aarch64", "arm64")
    files = {CLI: executable(program), "LICENSE": File((ROOT / "LICENSE").read_bytes())}
    yield f"startline-cli-{system}-{machine}.tar.gz", gzipped(tarred(files))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=("zips", "image", "cli", "charts", "terraform"))
    parser.add_argument("--programs", type=Path, default=ROOT / "target" / "release")
    parser.add_argument("--out", type=Path, default=ROOT / "dist")
    parser.add_argument("--any-glibc", action="store_true", help="for zips that stay off Lambda")
    parser.add_argument("--image", help="the repository that the chart should default to")
    options = parser.parse_args()
    artifacts = {
        "zips": lambda_zips(options.programs, any_glibc=options.any_glibc),
        "image": container_image(options.programs),
        "cli": command_line(options.programs),
        "charts": charts(options.image),
        "terraform": terraform_module(options.out, options.image),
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
