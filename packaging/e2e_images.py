#!/usr/bin/env python3
"""Builds the images that only `make e2e` needs: busybox, GitHub's runner, and Docker's daemon."""

from __future__ import annotations

import os
import sys
from pathlib import Path, PurePosixPath

from archive import File, Folder, Link, Tree
from image import executable, oci_archive
from programs import architecture, libraries, output
from project import ROOT

TOOLS = (ROOT / ".tools").resolve()
DEBIAN = TOOLS / "containerd"
RUNNER = TOOLS / "runner" / "lib" / "actions-runner"
PATH = "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"
# .NET and glibc load these only when they need them, so ldd misses them.
LOADED_LATE = (
    *("libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "libgcc_s.so.1"),
    *("libstdc++.so.6", "libz.so.1", "libssl.so.3", "libcrypto.so.3"),
)
# GitHub's image has its hooks here, and the runner starts them with Node.js.
HOOK_LAUNCHER = b"""const hook = require('child_process')
  .spawnSync(__dirname + '/container-hook.sh', {stdio: 'inherit'});
process.exit(hook.status ?? 1);
"""


def installed(programs: dict[str, Path]) -> Tree:
    """Each program at its place in the image, with its libraries."""
    tree = {}
    for place, program in programs.items():
        tree[place] = executable(program)
        for library in libraries(program.resolve()):
            # A tool's own libraries go where its RPATH looks: in lib, beside its bin.
            own = PurePosixPath(place).parent.parent / "lib" / library.name
            is_own = library.is_relative_to(TOOLS)
            tree[str(own if is_own else library.relative_to("/"))] = executable(library)
    return tree


def busybox_files(busybox: Path) -> Tree:
    return {
        **{f"bin/{applet}": Link("busybox") for applet in output(busybox, "--list").split()},
        "bin/busybox": executable(busybox),
        "etc/passwd": File(b"root:x:0:0::/:/bin/sh\nrunner:x:1001:1001::/home/runner:/bin/bash\n"),
        "etc/group": File(b"root:x:0:\ndocker:x:123:runner\nrunner:x:1001:\n"),
        "run": Folder(),
        "tmp": Folder(0o1777),
        "var/run": Link("/run"),
    }


def runner_files() -> Tree:
    """The layout of GitHub's image, without sudo, and with a hook of ours in place of GitHub's."""
    system = libraries(Path("/bin/bash"))[0].parent
    git = Path(output("/usr/bin/git", "--exec-path").strip()) / "git-remote-https"
    own = (path for path in RUNNER.rglob("*") if path.is_file() and not path.is_symlink())
    return {
        "home/runner": Folder(0o777, (1001, 123)),
        **{f"home/runner/{path.relative_to(RUNNER)}": executable(path) for path in own},
        "home/runner/k8s/index.js": File(HOOK_LAUNCHER),
        "home/runner/k8s/container-hook.sh": executable(ROOT / "tests/e2e/container-hook.sh"),
        **{str(system.relative_to("/") / it): executable(system / it) for it in LOADED_LATE},
        **installed(
            {
                "bin/sh": Path("/bin/dash"),
                "bin/bash": Path("/bin/bash"),
                "usr/bin/git": Path("/usr/bin/git"),
                str(git.relative_to("/")): git,
                "usr/bin/docker": DEBIAN / "usr/bin/docker",
                "usr/local/bin/jq": TOOLS / "bin/jq",
                "usr/local/bin/kubectl": TOOLS / "bin/kubectl",
                "home/runner/externals/node20/bin/node": RUNNER / "externals/node20/bin/node",
            }
        ),
    }


def docker_files() -> Tree:
    names = ("docker", "containerd", "containerd-shim-runc-v2")
    programs = {f"usr/bin/{name}": DEBIAN / "usr/bin" / name for name in names}
    programs |= {f"usr/sbin/{it}": DEBIAN / "usr/sbin" / it for it in ("dockerd", "docker-proxy")}
    return installed({**programs, "usr/bin/runc": TOOLS / "bin/runc"})


def main() -> None:
    out = Path(sys.argv[1])
    out.mkdir(parents=True, exist_ok=True)
    # For ldd, which must find the libraries that were unpacked beside dockerd.
    os.environ["LD_LIBRARY_PATH"] = str(next(DEBIAN.glob("**/libdevmapper*")).parent)
    busybox = next(DEBIAN.glob("**/bin/busybox"))
    base = busybox_files(busybox)
    # As in GitHub's image: the user is a name, and the command is not the runner.
    runner_settings = {
        "User": "runner",
        "WorkingDir": "/home/runner",
        "Cmd": ["/bin/bash"],
        "Env": [
            PATH,
            "RUNNER_MANUALLY_TRAP_SIG=1",
            "ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT=1",
            "ImageOS=ubuntu24",
            # In place of libicu.
            "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
        ],
    }
    images: dict[str, tuple[list[Tree], dict[str, object]]] = {
        # Also the pods' sandbox.
        "busybox": ([base], {"Env": [PATH], "Cmd": ["/bin/sleep", "365d"]}),
        "runner": ([base, runner_files()], dict(runner_settings)),
        "dind": ([base, docker_files()], {"Env": [PATH], "Volumes": {"/var/lib/docker": {}}}),
    }
    for name, (layers, settings) in images.items():
        archive = oci_archive(f"localhost/{name}:1", architecture(busybox), layers, settings)
        (out / f"{name}.tar").write_bytes(archive)


if __name__ == "__main__":
    main()
