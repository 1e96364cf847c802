"""The guards of package.py, on small programs compiled for the purpose."""

from __future__ import annotations

import io
import os
import re
import tempfile
import unittest
import zipfile
from pathlib import Path

from package import NON_ROOT, container_image, lambda_zips
from programs import PackagingError, output
from project import FUNCTIONS, IN_IMAGE, ROOT
from stamped import charts


class Packaging(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def build(self, library: str, version: str) -> None:
        """Builds every program against a made-up library with one versioned symbol."""
        source, script = self.folder / "source.c", self.folder / "versions"
        shared = self.folder / library
        source.write_text("int feature(void) { return 0; }")
        script.write_text(f"{version} {{ global: feature; }};")
        linker = f"-Wl,-soname,{library},--version-script,{script}"
        output("cc", "-shared", "-fPIC", linker, "-o", shared, source)
        source.write_text("int feature(void); int main(void) { return feature(); }")
        for name in {*FUNCTIONS, *IN_IMAGE}:
            output("cc", "-o", self.folder / name, source, shared)

    def zips(self) -> dict[str, bytes]:
        return dict(lambda_zips(self.folder, any_glibc=False))

    def test_a_zip_holds_one_executable_bootstrap(self) -> None:
        self.build("libm.so.6", "GLIBC_2.4")
        self.assertEqual(len(self.zips()), 3)
        for data in self.zips().values():
            (entry,) = zipfile.ZipFile(io.BytesIO(data)).infolist()
            self.assertEqual((entry.filename, entry.external_attr >> 16), ("bootstrap", 0o100755))

    def test_what_lambda_lacks_is_refused_by_name(self) -> None:
        for library, version, named in (
            ("libm.so.6", "GLIBC_2.35", "GLIBC_2.35"),
            ("libm.so.6", "GLIBC_ABI_DT_RELR", "GLIBC_ABI_DT_RELR"),
            ("libssl.so.3", "OPENSSL_3", "libssl.so.3"),
        ):
            with self.subTest(named):
                self.build(library, version)
                self.assertRaisesRegex(PackagingError, f"lacks {named}", self.zips)

    def test_a_missing_program_says_how_to_build_it(self) -> None:
        self.assertRaisesRegex(PackagingError, "make package", self.zips)

    def test_the_same_programs_give_the_same_bytes_at_any_time(self) -> None:
        source = self.folder / "source.c"
        source.write_text("int main(void) { return 0; }")
        for name in {*FUNCTIONS, *IN_IMAGE}:
            output("cc", "-o", self.folder / name, source)

        def everything() -> dict[str, bytes]:
            return {**self.zips(), **dict(container_image(self.folder)), **dict(charts())}

        first = everything()
        for program in self.folder.iterdir():
            os.utime(program, (1e9, 1e9))
        self.assertTrue(first == everything())

    def test_the_dockerfile_holds_the_same_programs_and_user_as_the_archive(self) -> None:
        dockerfile = (ROOT / "Dockerfile").read_text()
        self.assertEqual(tuple(re.findall(r"--bin (\S+)", dockerfile)), IN_IMAGE)
        self.assertEqual(tuple(re.findall(r"/target/release/(\S+)", dockerfile)), IN_IMAGE)
        self.assertIn(f"\nUSER {NON_ROOT}\n", dockerfile)
