"""Writes an OCI image archive without a container engine or a base image."""

from __future__ import annotations

import hashlib
import json
import shutil
import ssl
from collections.abc import Iterable, Mapping
from pathlib import Path

from archive import File, Tree, gzipped, tarred
from programs import PackagingError, libraries, output

MEDIA = "application/vnd.oci.image"
PLATFORMS = {"x86_64": "amd64", "arm64": "arm64"}
# Before 2.34, glibc loads these only when it first looks up a name, so ldd misses them.
RESOLVERS = ("libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2")


def executable(path: Path) -> File:
    return File(path.read_bytes(), 0o755)


def system_files(programs: Iterable[Path]) -> Tree:
    """This machine's copy of what the programs need to start, resolve names and speak TLS."""
    linked = {library for program in programs for library in libraries(program)}
    resolvers = {library.with_name(name) for library in linked for name in RESOLVERS}
    shared = sorted(library for library in linked | resolvers if library.exists())
    return {
        **{str(library.relative_to("/")): executable(library) for library in shared},
        **package_records(shared),
        "etc/nsswitch.conf": File(b"hosts: files dns\n"),
        "etc/ssl/certs/ca-certificates.crt": File(public_roots()),
    }


def public_roots() -> bytes:
    # Mozilla's own list where there is one: the system's bundle may hold private roots too.
    roots = sorted(Path("/usr/share/ca-certificates/mozilla").glob("*.crt"))
    if roots:
        return b"".join(root.read_bytes() for root in roots)
    if bundle := ssl.get_default_verify_paths().cafile:
        return Path(bundle).read_bytes()
    raise PackagingError("found no root certificates: install ca-certificates")


def package_records(files: list[Path]) -> Tree:
    """On Debian and Ubuntu: the libraries' licences, and their versions for image scanners."""
    if not files or not shutil.which("dpkg-query"):
        return {}
    # The database may list a file under /lib or under /usr/lib.
    patterns = [f"*/{file.resolve().parent.name}/{file.resolve().name}" for file in files]
    owners = output("dpkg-query", "--search", *patterns).splitlines()
    records = {"etc/os-release": File(Path("/etc/os-release").read_bytes())}
    for owner in {line.split(": ")[0] for line in owners if not line.startswith("diversion")}:
        package = owner.split(":")[0]
        status = output("dpkg-query", "--status", owner)
        records[f"var/lib/dpkg/status.d/{package}"] = File(status.encode())
        if (licence := Path(f"/usr/share/doc/{package}/copyright")).exists():
            records[str(licence.relative_to("/"))] = File(licence.read_bytes())
    return records


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def encoded(document: object) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def blob_path(data: bytes) -> str:
    return "blobs/" + digest(data).replace(":", "/")


def descriptor(kind: str, data: bytes) -> dict[str, object]:
    return {"mediaType": f"{MEDIA}.{kind}", "digest": digest(data), "size": len(data)}


def oci_archive(
    name: str, architecture: str, trees: Iterable[Tree], settings: Mapping[str, object]
) -> bytes:
    """One layer for each tree. `settings` is the `config` of the OCI image configuration."""
    platform = {"os": "linux", "architecture": PLATFORMS[architecture]}
    tars = [tarred(tree) for tree in trees]
    layers = [gzipped(tar) for tar in tars]
    rootfs = {"type": "layers", "diff_ids": [digest(tar) for tar in tars]}
    config = encoded({**platform, "config": settings, "rootfs": rootfs})
    manifest = encoded(
        {
            "schemaVersion": 2,
            "mediaType": f"{MEDIA}.manifest.v1+json",
            "config": descriptor("config.v1+json", config),
            "layers": [descriptor("layer.v1.tar+gzip", layer) for layer in layers],
        }
    )
    names = {
        "io.containerd.image.name": name,
        "org.opencontainers.image.ref.name": name.rpartition(":")[2],
    }
    entry = {**descriptor("manifest.v1+json", manifest), "platform": platform, "annotations": names}
    for_docker_load = {
        "RepoTags": [name],
        "Config": blob_path(config),
        "Layers": [blob_path(layer) for layer in layers],
    }
    return tarred(
        {
            "oci-layout": File(encoded({"imageLayoutVersion": "1.0.0"})),
            "index.json": File(encoded({"schemaVersion": 2, "manifests": [entry]})),
            "manifest.json": File(encoded([for_docker_load])),
            **{blob_path(blob): File(blob) for blob in (manifest, config, *layers)},
        }
    )
