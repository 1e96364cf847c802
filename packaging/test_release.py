"""A release into a real registry on loopback, used by the real clients.

Small C programs stand in for ours, also under the names of the platforms that cannot be built here.
"""

from __future__ import annotations

import functools
import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import unittest
from pathlib import Path
from unittest import mock

from archive import File
from image import oci_archive, system_files
from package import command_line, lambda_zips
from programs import PackagingError, output
from project import CLI, FUNCTIONS, ROOT, version
from release import ATTACHED_AS_BUILT, IMAGES, parse_registry

MODULE_USER = """
module "startline" {
  source             = "SOURCE"
  cluster_name       = "ci"
  webhook_secret_arn = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:webhook-AbC123"
  github_secret_arns = ["arn:aws:secretsmanager:eu-west-1:111122223333:secret:github-AbC123"]
}
terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}
"""
MOCKED_AWS = (ROOT / "infra/tests/module.tftest.hcl").read_text().partition("override_resource")[0]


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


class Release(unittest.TestCase):
    folder: Path
    host: str

    @classmethod
    def setUpClass(cls) -> None:
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        cls.start_registry()
        cls.build_parts()
        first = cls.release(f"{cls.host}/Acme/", "parts", "out")
        assert first.returncode == 0, first.stderr

    @classmethod
    def start_registry(cls) -> None:
        key, certificate = cls.folder / "tls.key", cls.folder / "tls.crt"
        output(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=registry"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate),
        )
        tls = {"certificate": str(certificate), "key": str(key)}
        settings = {
            "version": "0.1",
            "storage": {"inmemory": {}},
            "http": {"addr": "127.0.0.1:0", "tls": tls},
        }
        (cls.folder / "registry.yaml").write_text(json.dumps(settings))
        command = ["docker-registry", "serve", str(cls.folder / "registry.yaml")]
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        assert server.stderr
        cls.addClassCleanup(server.stderr.close)
        cls.addClassCleanup(server.wait)
        cls.addClassCleanup(server.kill)
        found = (re.search(rb"listening on ([\d.:]+)", line) for line in server.stderr)
        cls.host = next(filter(None, found))[1].decode()
        # A full pipe would stop it.
        threading.Thread(target=server.stderr.read, daemon=True).start()

        own_files = ("DOCKER_CONFIG", "HELM_CONFIG_HOME", "HELM_CACHE_HOME")
        environment = mock.patch.dict(
            os.environ,
            dict.fromkeys(own_files, str(cls.folder)),
            SSL_CERT_FILE=str(certificate),
            TF_CLI_CONFIG_FILE=str(ROOT / ".tools/infra/terraformrc"),
            CHECKPOINT_DISABLE="1",
            AWS_EC2_METADATA_DISABLED="true",
        )
        # Before Cargo loses the system's root certificates.
        output("cargo", "fetch", "--locked", "--manifest-path", ROOT / "Cargo.toml")
        environment.start()
        cls.addClassCleanup(environment.stop)

    @classmethod
    def build_parts(cls) -> None:
        source, parts = cls.folder / "source.c", cls.folder / "parts"
        source.write_text("int main(void) { return 7; }")
        for name in (CLI, *FUNCTIONS):
            output("cc", "-o", cls.folder / name, source)
        built = {**dict(lambda_zips(cls.folder, any_glibc=True)), **dict(command_line(cls.folder))}
        parts.mkdir()
        for name in ATTACHED_AS_BUILT:
            kind = name.split("-")[1]
            (parts / name).write_bytes(next((built[it] for it in built if kind in it), b""))
        for machine, name in IMAGES.items():
            layers = [system_files([cls.folder / CLI]), {"machine": File(machine.encode())}]
            (parts / name).write_bytes(oci_archive("localhost/startline:any", machine, layers, {}))

    @classmethod
    def release(cls, registry: str, parts: str, out: str) -> subprocess.CompletedProcess[str]:
        script = str(ROOT / "packaging/release.py")
        command = [sys.executable, script, registry, "--parts", parts, "--out", out]
        return subprocess.run(
            command, cwd=cls.folder, capture_output=True, text=True, timeout=600, check=False
        )

    def rendered_images(self, chart: str | Path, *options: str) -> set[str]:
        manifests = output("helm", "template", "startline", chart, *options)
        return set(re.findall(r'image: "(.+)"', manifests))

    def test_one_tag_gives_each_platform_its_own_image(self) -> None:
        for platform, machine in (("linux/amd64", "x86_64"), ("linux/arm64", "arm64")):
            files = self.folder / f"{machine}.tar"
            image = f"{self.host}/acme/startline:{version()}"
            output("crane", "export", "--platform", platform, image, files)
            self.assertEqual(output("tar", "-xOf", files, "machine"), machine)

    def test_the_charts_install_from_the_registry_without_an_image(self) -> None:
        chart = f"oci://{self.host}/acme/charts/startline"
        self.assertEqual(self.rendered_images(chart), {f"{self.host}/acme/startline:{version()}"})
        own = ("--set=image.repository=example.com/own", "--set=image.tag=patched")
        self.assertEqual(self.rendered_images(chart, *own), {"example.com/own:patched"})
        values = "--set=githubConfigUrl=https://github.com/acme,githubConfigSecret=github"
        scale_set = output("helm", "template", "linux", f"{chart}-scale-set", values)
        self.assertIn("kind: ScaleSet", scale_set)

    def test_the_module_plans_from_its_url_without_a_path_or_an_image(self) -> None:
        files = functools.partial(Quiet, directory=str(self.folder / "out"))
        server = http.server.HTTPServer(("127.0.0.1", 0), files)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        source = f"http://127.0.0.1:{server.server_port}/startline-terraform-{version()}.zip//infra"
        for terraform in ("terraform", "tofu"):
            user = self.folder / terraform
            user.mkdir()
            (user / "main.tf").write_text(MODULE_USER.replace("SOURCE", source))
            (user / "main.tftest.hcl").write_text(MOCKED_AWS + 'run "plan" { command = plan }\n')
            output(terraform, f"-chdir={user}", "init")
            self.assertIn("1 passed", output(terraform, f"-chdir={user}", "test", "-no-color"))
            images = self.rendered_images(user / ".terraform/modules/startline/charts/startline")
            self.assertEqual(images, {f"{self.host}/acme/startline:{version()}"})

    def test_the_checksums_cover_every_file(self) -> None:
        out = self.folder / "out"
        checked = output("sh", "-c", 'cd "$0" && sha256sum --check --strict SHA256SUMS', out)
        files = {f"{it.name}: OK" for it in out.iterdir() if it.name != "SHA256SUMS"}
        self.assertEqual(set(checked.splitlines()), files)

    def test_the_command_unpacks_ready_to_run(self) -> None:
        archive, unpacked = (
            self.folder / "out/startline-cli-linux-x86_64.tar.gz",
            self.folder / "bin",
        )
        unpacked.mkdir()
        output("tar", "-xzf", archive, "-C", unpacked)
        self.assertEqual(subprocess.call([unpacked / "startline"], timeout=60), 7)
        with tarfile.open(archive) as files:
            self.assertEqual(files.getnames(), ["LICENSE", "startline"])

    def test_the_bills_of_materials_name_what_is_shipped_and_nothing_of_the_tests(self) -> None:
        def components(name: str) -> set[str]:
            text = (self.folder / "out" / name).read_text()
            self.assertNotIn(tempfile.gettempdir() + "/", text)
            return {it["name"] for it in json.loads(text)["components"]}

        crates = components("startline-crates.cdx.json")
        self.assertLessEqual({"startline", "startline-redrive", "kube", "aws-lc-sys"}, crates)
        self.assertEqual(crates & {"startline-harness", "startline-github-double", "rcgen"}, set())
        self.assertIn("libc6", components("startline-image-arm64.cdx.json"))

    def test_a_release_can_be_repeated_but_not_replaced(self) -> None:
        image = f"{self.host}/acme/startline:{version()}"
        before = output("crane", "digest", image)
        self.assertEqual(self.release(f"{self.host}/acme", "parts", "again").returncode, 0)

        rebuilt = shutil.copytree(self.folder / "parts", self.folder / "rebuilt")
        other = oci_archive("localhost/startline:any", "arm64", [{"other": File(b"")}], {})
        (rebuilt / IMAGES["arm64"]).write_bytes(other)
        refused = self.release(f"{self.host}/acme", "rebuilt", "refused")
        self.assertIn("raise the version", refused.stderr)
        self.assertEqual((refused.returncode, output("crane", "digest", image)), (1, before))

    def test_a_missing_part_is_named_before_anything_is_pushed(self) -> None:
        partial = shutil.copytree(self.folder / "parts", self.folder / "partial")
        (partial / "startline-cli-macos-arm64.tar.gz").unlink()
        refused = self.release(f"{self.host}/partial", "partial", "nothing")
        self.assertIn("lacks startline-cli-macos-arm64.tar.gz", refused.stderr)
        self.assertNotIn("partial", output("crane", "catalog", self.host))


class Registry(unittest.TestCase):
    def test_it_is_read_as_people_type_it(self) -> None:
        for text in ("example.com/acme", " oci://Example.com/ACME/\n", "https://example.com/acme"):
            self.assertEqual(parse_registry(text), "example.com/acme")

    def test_anything_else_is_refused_without_being_quoted(self) -> None:
        for text in ("", "acme", "example.com/a:1", "example.com/a b", "me:hunter2@example.com"):
            with self.assertRaisesRegex(PackagingError, "a host and a path") as refusal:
                parse_registry(text)
            self.assertNotIn("hunter2", str(refusal.exception))
