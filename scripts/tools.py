#!/usr/bin/env python3
"""Installs the pinned tools that the tests, the linters and the demo need.

Each group gets a folder under .tools/, and its programs are linked into .tools/bin.
Nothing is installed anywhere else, and a group that is up to date costs nothing.
"""

from __future__ import annotations

import argparse
import fcntl
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

# Resolved, so that several checkouts can link to one folder.
TOOLS = (Path(__file__).resolve().parent.parent / ".tools").resolve()
CHANNEL = "conda-forge"
KUBERNETES = "1.34.3"
NODE = "nodejs=20.20.2"
RATTLER = "py-rattler==0.30.0"
SAM_CLI = "aws-sam-cli==1.170.0"
STEP_TIMEOUT_SECONDS = 30 * 60

RATTLER_INSTALL = """
import asyncio, sys
from rattler import VirtualPackage, install, solve

async def main(channel, prefix, *specs):
    records = await solve([channel], list(specs), virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
"""


class InstallError(Exception):
    """A failure whose message is all that the user needs."""


def run(*command: str | Path, cwd: Path | None = None) -> None:
    """Runs one step quietly; its output is shown only if it fails."""
    words = [str(word) for word in command]
    try:
        subprocess.run(
            words,
            check=True,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=STEP_TIMEOUT_SECONDS,
        )
    except subprocess.CalledProcessError as error:
        output = error.output.decode(errors="replace").strip()
        raise InstallError(f"{Path(words[0]).name} failed:\n{output}") from error
    except subprocess.TimeoutExpired as error:
        raise InstallError(f"{Path(words[0]).name} hung; check your network") from error


def make_venv(folder: Path, packages: tuple[str, ...]) -> Path:
    """Returns the Python of a new virtual environment that holds `packages`."""
    run(sys.executable, "-m", "venv", folder)
    python = folder / "bin" / "python"
    if packages:
        run(python, "-m", "pip", "install", "--no-compile", *packages)
    return python


def install_conda(prefix: Path, packages: tuple[str, ...]) -> None:
    if manager := shutil.which("micromamba") or shutil.which("conda"):
        only_channel = ("--override-channels", "--channel", CHANNEL)
        run(manager, "create", "--yes", "--quiet", "--prefix", prefix, *only_channel, *packages)
        return
    with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        python = make_venv(Path(scratch), (RATTLER,))
        run(python, "-c", RATTLER_INSTALL, CHANNEL, prefix, *packages)


def unpack_emulator(prefix: Path) -> None:
    """AWS ships its Lambda Runtime Interface Emulator inside the SAM CLI's wheel."""
    machine = "arm64" if platform.machine() == "aarch64" else "x86_64"
    with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        python = make_venv(Path(scratch) / "venv", ())
        run(python, "-m", "pip", "download", "--no-deps", "--dest", scratch, SAM_CLI)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            program = wheel.read(f"samcli/local/rapid/aws-lambda-rie-{machine}")
    emulator = prefix / "bin" / "aws-lambda-rie"
    emulator.parent.mkdir(parents=True)
    emulator.write_bytes(program)
    emulator.chmod(0o755)


def find_in_distribution(program: str, packages: tuple[str, ...], prefix: Path) -> None:
    """For a program that conda-forge lacks: uses the one on PATH, or unpacks it from the first of
    these packages that the distribution has."""
    copy = prefix / "bin" / program
    copy.parent.mkdir(parents=True)
    if installed := shutil.which(program):
        shutil.copy(installed, copy)
        return
    if not shutil.which("apt-get"):
        raise InstallError(f"install {packages[-1]}, so that {program} is on PATH")
    with tempfile.TemporaryDirectory(dir=TOOLS) as name:
        scratch = Path(name)
        (scratch / "partial").mkdir()
        # With lists of its own, apt needs no root.
        apt = ("apt-get", f"-oDir::State::Lists={scratch}", f"-oDir::Cache={scratch}")
        run(*apt, "update")
        for package in packages:
            try:
                run(*apt, "download", package, cwd=scratch)
                break
            except InstallError:
                if package == packages[-1]:
                    raise
        run("dpkg-deb", "--extract", next(scratch.glob("*.deb")), scratch / "files")
        shutil.copy(scratch / "files/usr/bin" / program, copy)


def mirror_providers(prefix: Path) -> None:
    """Writes the file for TF_CLI_CONFIG_FILE, so that `init` uses the pinned providers."""
    plugins = prefix / "plugins"
    # Hard links, since neither program follows a symbolic link in a mirror.
    mirror = plugins / "registry.terraform.io"
    github = mirror / "hashicorp/github"
    shutil.copytree(github, mirror / "integrations/github", copy_function=os.link)
    shutil.copytree(mirror, plugins / "registry.opentofu.org", copy_function=os.link)
    (prefix / "terraformrc").write_text(
        f'provider_installation {{\n  filesystem_mirror {{\n    path = "{plugins}"\n  }}\n}}\n'
    )


def complete_runner(prefix: Path) -> None:
    """Gives conda-forge's runner what GitHub's own has: Node.js 20, and waits that take time."""
    home = prefix / "lib" / "actions-runner"
    (home / "safe_sleep.sh").chmod(0o755)
    # In a prefix of its own, since the runner's package asks for Node.js 16.
    install_conda(prefix / "node20", (NODE,))
    shutil.rmtree(home / "externals")
    (home / "externals" / "node20" / "bin").mkdir(parents=True)
    (home / "externals" / "node20" / "bin" / "node").symlink_to(prefix / "node20" / "bin" / "node")


# The versions that a group's last step installs.
FINISH_PINS: dict[object, tuple[str, ...]] = {unpack_emulator: (SAM_CLI,), complete_runner: (NODE,)}


@dataclass(frozen=True)
class Group:
    """Tools that are needed together."""

    programs: tuple[str, ...]
    conda: tuple[str, ...] = ()
    pypi: tuple[str, ...] = ()
    finish: Callable[[Path], None] | None = None

    def stamp(self, prefix: Path) -> str:
        # Conda prefixes and virtual environments hold their own path: a moved one is stale.
        extra = FINISH_PINS.get(self.finish, ())
        return "\n".join((str(prefix), *self.programs, *self.conda, *self.pypi, *extra))


GROUPS = {
    "cluster": Group(
        programs=("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm"),
        conda=(
            "etcd=3.4.16",
            f"kubernetes-server={KUBERNETES}",
            f"kubernetes-client={KUBERNETES}",
            "kubernetes-helm=4.2.0",
        ),
    ),
    "lambda": Group(programs=("aws-lambda-rie",), finish=unpack_emulator),
    "postgres": Group(programs=("postgres", "initdb", "psql"), conda=("postgresql=18.6",)),
    "clock": Group(programs=("faketime",), conda=("libfaketime=0.9.8",)),
    "runner": Group(
        programs=("actions-runner",), conda=("actions-runner=2.324.0",), finish=complete_runner
    ),
    "lint": Group(
        programs=("shellcheck", "actionlint", "tflint", "ruff", "mypy"),
        conda=("shellcheck=0.11.0", "actionlint=1.7.12", "tflint=0.62.1"),
        pypi=("ruff==0.17.8", "mypy==2.5.0"),
    ),
    "deny": Group(programs=("cargo-deny",), conda=("cargo-deny=0.19.0",)),
    "alerts": Group(
        programs=("promtool",),
        finish=partial(find_in_distribution, "promtool", ("promtool", "prometheus")),
    ),
    "release": Group(programs=("crane", "syft"), conda=("crane=0.21.6", "syft=1.44.0")),
    "registry": Group(
        programs=("docker-registry",),
        finish=partial(find_in_distribution, "docker-registry", ("docker-registry",)),
    ),
    "infra": Group(
        programs=("terraform", "tofu", "moto_server"),
        conda=(
            "terraform=1.15.5",
            "opentofu=1.11.5",
            "terraform-provider-aws=6.46.0",
            "terraform-provider-github=5.45.0",
            "terraform-provider-helm=3.1.2",
            "terraform-provider-kubernetes=3.1.0",
        ),
        pypi=("moto[server]==5.2.7",),
        finish=mirror_providers,
    ),
    "node": Group(
        programs=("kubelet", "kube-scheduler", "runc", "jq"),
        conda=(
            f"kubernetes-node={KUBERNETES}",
            f"kubernetes-server={KUBERNETES}",
            "runc=1.4.1",
            "jq=1.8.1",
            "cni-plugins=1.3.0",
        ),
    ),
}


@contextmanager
def locked(name: str) -> Iterator[None]:
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def link(program: str, prefix: Path) -> None:
    candidates = (prefix / "bin" / program, prefix / "venv" / "bin" / program)
    target = next((path for path in candidates if path.exists()), None)
    if target is None:
        raise InstallError(f"{program} is missing from {prefix}")
    shortcut = TOOLS / "bin" / program
    shortcut.parent.mkdir(exist_ok=True)
    shortcut.unlink(missing_ok=True)
    shortcut.symlink_to(os.path.relpath(target, shortcut.parent))


def is_current(group: Group, prefix: Path) -> bool:
    stamp = prefix / "stamp"
    linked = all((TOOLS / "bin" / program).exists() for program in group.programs)
    return linked and stamp.exists() and stamp.read_text() == group.stamp(prefix)


def install(name: str) -> None:
    group, prefix = GROUPS[name], TOOLS / name
    with locked(name):
        if is_current(group, prefix):
            return
        print(f"Installing {', '.join(group.programs)} into .tools/", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        if group.conda:
            install_conda(prefix, group.conda)
        if group.pypi:
            make_venv(prefix / "venv", group.pypi)
        if group.finish:
            group.finish(prefix)
        for program in group.programs:
            link(program, prefix)
        # Last, so that an interrupted install starts over.
        (prefix / "stamp").write_text(group.stamp(prefix))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="+", choices=GROUPS)
    names = parser.parse_args().groups
    if platform.system() != "Linux":
        print("These tools need Linux: use a Linux VM or container.", file=sys.stderr)
        return 1
    try:
        for name in names:
            install(name)
    except InstallError as error:
        print(f"Could not install the {name} tools: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
