"""Archives whose bytes depend on their contents alone: no clock, user or file order."""

from __future__ import annotations

import gzip
import io
import tarfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Union

# The earliest time that a zip can hold.
ZIP_EPOCH = (1980, 1, 1, 0, 0, 0)
UNIX = 3


@dataclass(frozen=True)
class File:
    data: bytes
    mode: int = 0o644


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Folder:
    """A folder with a mode of its own. All below it have its owner."""

    mode: int = 0o755
    owner: tuple[int, int] = (0, 0)


Tree = Mapping[str, Union[File, Link, Folder]]


def zipped(files: Mapping[str, File]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, file in sorted(files.items()):
            entry = zipfile.ZipInfo(name, ZIP_EPOCH)
            entry.create_system = UNIX
            entry.external_attr = (0o100000 | file.mode) << 16
            archive.writestr(entry, file.data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def tarred(tree: Tree, *, with_folders: bool = True) -> bytes:
    folders = {str(folder) for name in tree for folder in PurePosixPath(name).parents} - {"."}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name in sorted({*tree, *(folders if with_folders else ())}):
            entry, item, content = tarfile.TarInfo(name), tree.get(name), None
            if isinstance(item, File):
                entry.size, entry.mode, content = len(item.data), item.mode, io.BytesIO(item.data)
            elif isinstance(item, Link):
                entry.type, entry.mode, entry.linkname = tarfile.SYMTYPE, 0o777, item.target
            else:
                entry.type, entry.mode = tarfile.DIRTYPE, (item or Folder()).mode
            above = (item, *(tree.get(str(folder)) for folder in PurePosixPath(name).parents))
            entry.uid, entry.gid = next(
                (it.owner for it in above if isinstance(it, Folder)), (0, 0)
            )
            archive.addfile(entry, content)
    return buffer.getvalue()


def gzipped(data: bytes) -> bytes:
    return gzip.compress(data, compresslevel=6, mtime=0)
