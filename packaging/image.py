"""Writes an OCI image archive for `make e2e`, which uses no container engine and no registry."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping

from archive import File, Tree, gzipped, tarred

MEDIA = "application/vnd.oci.image"
PLATFORMS = {"x86_64": "amd64", "arm64": "arm64"}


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
