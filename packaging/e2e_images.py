#!/usr/bin/env python3
"""Builds the two images that only `make e2e` needs: the pods' sandbox and a stand-in runner."""

from __future__ import annotations

import sys
from pathlib import Path

from archive import File, Link, Tree
from image import executable, oci_archive
from package import ROOT
from programs import architecture, output

RUNNER = ROOT / "tests" / "e2e" / "runner"


def main() -> None:
    out = Path(sys.argv[1])
    busybox = next((ROOT / ".tools" / "containerd").glob("**/bin/busybox"))
    shell: Tree = {
        **{f"bin/{applet}": Link("busybox") for applet in output(busybox, "--list").split()},
        "bin/busybox": executable(busybox),
        "etc/passwd": File(b"runner:x:1001:1001::/home/runner:/bin/sh\n"),
    }
    runner: Tree = {
        "home/runner/.runner": File(b"", 0o666),
        "home/runner/run.sh": executable(RUNNER / "run.sh"),
        "home/runner/bin/Runner.Listener": executable(RUNNER / "listener.sh"),
        "home/runner/bin/Runner.Worker": executable(RUNNER / "worker.sh"),
    }
    # As in GitHub's image: the user is a name, and the command is not the runner.
    runner_settings = {
        "User": "runner",
        "WorkingDir": "/home/runner",
        "Env": ["PATH=/bin", "RUNNER_MANUALLY_TRAP_SIG=1"],
        "Cmd": ["/bin/sh"],
    }
    pause_settings = {"User": "65535", "Entrypoint": ["/bin/sleep", "365d"]}
    machine = architecture(busybox)
    out.mkdir(parents=True, exist_ok=True)
    (out / "pause.tar").write_bytes(
        oci_archive("localhost/pause:1", machine, [shell], pause_settings)
    )
    (out / "runner.tar").write_bytes(
        oci_archive("localhost/runner:1", machine, [shell, runner], runner_settings)
    )


if __name__ == "__main__":
    main()
