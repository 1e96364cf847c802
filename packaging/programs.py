"""What a built program needs from the system that runs it."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

TIMEOUT_SECONDS = 600
LAMBDA_GLIBC = (2, 34)
LAMBDA_LIBRARIES = re.compile(r"(libc|libm|libdl|librt|libpthread|libgcc_s|ld-linux[\w-]*)\.so\.\d")
ARCHITECTURES = {"Advanced Micro Devices X86-64": "x86_64", "AArch64": "arm64"}


class PackagingError(Exception):
    """A failure whose message is all that the user needs."""


def output(*command: str | Path, env: Mapping[str, str] | None = None) -> str:
    try:
        return subprocess.run(
            command,
            check=True,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            env={**os.environ, "LC_ALL": "C", **(env or {})},
        ).stdout
    except FileNotFoundError as error:
        raise PackagingError(f"packaging needs {command[0]}: install it") from error
    except subprocess.CalledProcessError as error:
        raise PackagingError(f"{command[0]} failed: {error.stderr.strip()}") from error
    except subprocess.TimeoutExpired as error:
        raise PackagingError(f"{command[0]} hung for {TIMEOUT_SECONDS} seconds") from error


def architecture(program: Path) -> str:
    """The program's architecture, under Lambda's name for it."""
    header = output("readelf", "--file-header", program)
    for machine, name in ARCHITECTURES.items():
        if machine in header:
            return name
    raise PackagingError(f"{program} is not a Linux program for x86_64 or arm64")


def needed_libraries(program: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.+)\]", output("readelf", "--dynamic", program))


def lambda_has(glibc_version: str) -> bool:
    """Named versions, such as ABI_DT_RELR, came after 2.34."""
    parts = glibc_version.split(".")
    return all(map(str.isdigit, parts)) and tuple(map(int, parts)) <= LAMBDA_GLIBC


def check_loads_on_lambda(program: Path) -> None:
    versions = re.findall(r"Name: GLIBC_(\S+)", output("readelf", "--version-info", program))
    missing = {f"GLIBC_{version}" for version in versions if not lambda_has(version)}
    missing |= {name for name in needed_libraries(program) if not LAMBDA_LIBRARIES.fullmatch(name)}
    if missing:
        raise PackagingError(
            f"{program.name} would not load on provided.al2023, which lacks "
            f"{', '.join(sorted(missing))}. Build on a system with an older glibc, "
            "such as Debian 12 or Amazon Linux 2023."
        )


def libraries(program: Path) -> list[Path]:
    """The loader and the shared libraries, at the paths where the program looks for them."""
    if not needed_libraries(program):
        return []
    listing = output("ldd", program)
    if "not found" in listing:
        raise PackagingError(f"this machine lacks a library that {program} needs:\n{listing}")
    return [Path(path) for path in re.findall(r"(/\S+) \(0x", listing)]
