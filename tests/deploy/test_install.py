"""The install, the Debian package, and the files for systemd, Compose and Kubernetes."""

import gzip
import os
import re
import shutil
import subprocess

import harness
import kubernetes_validate
import pytest
import yaml
from harness import BINARY, MODELS, ROOT, Daemon, run

DEPLOY = ROOT / "deploy"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def serves_with_the_sample_config(program, config, monkeypatch):
    monkeypatch.setattr(harness, "BINARY", program)
    monkeypatch.chdir("/")
    with Daemon(MODELS / "llama", "--config", config) as daemon:
        return daemon.chat("hi", max_tokens=2).usage.completion_tokens > 0 and daemon.request("GET", "/").status == 200


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BINARY.parent, "--prefix", folder], check=True, capture_output=True)
    return folder


def test_an_install_serves_from_outside_the_checkout(prefix, monkeypatch):
    assert serves_with_the_sample_config(prefix / "bin/pagoda", prefix / "share/pagoda/pagoda.toml", monkeypatch)


def test_the_man_page_and_the_docs_have_every_flag(prefix):
    manual = gzip.decompress((prefix / "share/man/man1/pagoda.1.gz").read_bytes()).decode().replace("\\-", "-")
    docs = (prefix / "share/doc/pagoda/docs/configuration.md").read_text()
    flags = set(re.findall(r"--[a-z-]+", run("serve", "--help").stdout)) - {"--help"}
    assert len(flags) > 20 and [flag for flag in flags if flag not in manual or f"`{flag}`" not in docs] == []


def test_every_key_of_the_sample_config_is_a_setting():
    keys = re.findall(r"^(?:# )?([a-z-]+) = ", (DEPLOY / "pagoda.toml").read_text(), re.MULTILINE)
    flags = run("serve", "--help").stdout
    assert [key for key in keys if key != "model" and f"--{key} " not in flags] == []


@needs("dpkg-shlibdeps")
def test_the_package_holds_a_daemon_that_serves(tmp_path, monkeypatch):
    subprocess.run(["cpack", "-B", tmp_path], cwd=BINARY.parent, check=True, capture_output=True)
    [package] = tmp_path.glob("pagoda_*.deb")
    root = tmp_path / "root"
    subprocess.run(["dpkg-deb", "--raw-extract", package, root], check=True)
    assert "libsqlite3" in (root / "DEBIAN/control").read_text()
    assert (root / "usr/lib/systemd/system/pagoda.service").exists()
    assert serves_with_the_sample_config(root / "usr/bin/pagoda", root / "etc/pagoda/pagoda.toml", monkeypatch)


@needs("systemd-analyze")
def test_systemd_accepts_the_unit_and_finds_it_hardened(prefix, tmp_path):
    unit = tmp_path / "pagoda.service"
    text = (prefix / "lib/systemd/system/pagoda.service").read_text()
    unit.write_text(text.replace("ExecStart=", f"ExecStart={prefix}/bin/"))
    verified = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
    assert (verified.returncode, "pagoda.service" in verified.stderr) == (0, False), verified.stderr
    subprocess.run(["systemd-analyze", "security", "--offline=yes", "--threshold=20", unit], check=True)


@needs("docker-compose")
def test_compose_accepts_its_file_and_all_that_it_mounts_exists():
    command = ["docker-compose", "--file", DEPLOY / "compose.yaml", "config"]
    assert set(yaml.safe_load(subprocess.check_output(command))["services"]) >= {"pagoda", "prometheus", "grafana"}
    mounts = re.findall(r"(\./[\w./]+):", (DEPLOY / "compose.yaml").read_text())
    assert mounts and all((DEPLOY / mount).exists() for mount in mounts)


@pytest.mark.parametrize("name", sorted(os.listdir(DEPLOY / "kubernetes")))
def test_the_manifests_fit_the_kubernetes_schemas(name):
    documents = list(yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text()))
    assert documents and all(kubernetes_validate.validate(document, "1.33", strict=True) for document in documents)
