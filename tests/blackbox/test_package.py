"""The archives of `./dev package`, unpacked and run far from what built them."""

import filecmp
import hashlib
import io
import json
import os
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml
from harness.cluster import run
from harness.gateway import Client, chat, route
from harness.peers import peer
from harness.programs import BUILD_DIR, DROVER, ROOT, SANITIZED
from harness.sim import Sim
from harness.waiting import eventually

from tools.package.notices import Environment, UnknownOriginError

pytestmark = pytest.mark.skipif(SANITIZED, reason="only releases are packaged")

CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")


def package(folder, umask=0o022):
    run("cmake", "--install", BUILD_DIR, "--prefix", folder / "drover", "--strip", umask=umask)
    run(sys.executable, "-m", "tools.package", folder / "drover", folder, cwd=ROOT)
    shutil.rmtree(folder / "drover")
    return folder


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    return package(tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def version():
    return run(DROVER, "--version").split()[-1]


@pytest.fixture(scope="module")
def image(dist, version):
    return dist / f"drover-{version}.oci.tar"


@pytest.fixture(scope="module")
def unpacked(dist, version):
    run("tar", "-xzf", dist / f"drover-{version}.tar.gz", "-C", dist)
    return (dist / "drover").rename(dist / "some where") / "bin/drover"


@pytest.fixture
def unshare():
    command = [shutil.which("unshare"), "--map-root-user", "--mount"]
    if subprocess.run(
        [*command, "mount", "-t", "tmpfs", "none", "/mnt"], capture_output=True
    ).returncode:
        pytest.skip("this machine allows no mount namespace")
    return command


def script(path, *words):
    """A program that runs those words and then its own arguments."""
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
    path.chmod(0o755)
    return path


@pytest.fixture
def alone(unshare, unpacked, tmp_path):
    """The tarball's program, with no checkout, and only tmp_path/bin on its PATH."""
    hide = 'mount -t tmpfs none "$1"; shift; cd /; exec env -i "$@"'
    (tmp_path / "bin").mkdir()
    path = f"PATH={tmp_path / 'bin'}"
    return script(tmp_path / "alone", *unshare, "sh", "-ec", hide, "-", ROOT, path, unpacked)


def answers(program, address="127.0.0.1"):
    with Sim() as sim:
        endpoints = [each.replace("127.0.0.1", address) for each in sim.endpoints]
        with route(endpoints, program=program) as gateway:
            return gateway.request(chat()).status == 200


def test_the_tarball_routes(alone):
    assert answers(alone)


def test_the_tarball_names_what_up_lacks_and_then_starts_a_cluster(alone, tmp_path):
    up = (alone, "up", "--dir", tmp_path / "cluster", "--listen", "127.0.0.1:0", "-o", "json")
    for index in (0, 2):
        refused = subprocess.run(up, capture_output=True, text=True)
        assert refused.returncode == 1
        assert f"PATH: {', '.join(CONTROL_PLANE[index:])}. " in refused.stderr
        for name in CONTROL_PLANE[index : index + 2]:
            shutil.copy(shutil.which(name), tmp_path / "bin")
    try:
        assert Client(json.loads(run(*up))["gateway"]).models() == []
    finally:
        run(DROVER, "down", "--dir", tmp_path / "cluster")
        shutil.rmtree(tmp_path / "bin")


@pytest.mark.interop  # Slow.
def test_the_same_build_gives_the_same_bytes(dist, image, version, tmp_path):
    again = package(tmp_path, umask=0o077)
    for name in (image.name, f"drover-{version}.tar.gz"):
        assert filecmp.cmp(dist / name, again / name, shallow=False)


def unpack(image, root):
    """Returns its configuration."""
    with tarfile.open(image) as archive:

        def blob(descriptor):
            data = archive.extractfile(f"blobs/{descriptor['digest'].replace(':', '/')}").read()
            assert f"sha256:{hashlib.sha256(data).hexdigest()}" == descriptor["digest"]
            assert len(data) == descriptor["size"]
            return data

        [entry] = json.load(archive.extractfile("index.json"))["manifests"]
        manifest = json.loads(blob(entry))
        for layer in manifest["layers"]:
            with tarfile.open(fileobj=io.BytesIO(blob(layer))) as files:
                files.extractall(root, filter="tar")
        return json.loads(blob(manifest["config"]))["config"]


def contained(unshare, root, config):
    """The image's entry point, in a read-only root of its own."""
    enter = """
        mount --bind "$1" "$1"; mount -o remount,bind,ro "$1"; mount -t tmpfs none "$1/tmp"
        mount --rbind /proc "$1/proc"; mount --rbind /dev "$1/dev"; shift; exec env -i "$@"
    """
    for folder in ("proc", "dev"):
        (root / folder).mkdir(exist_ok=True)
    chroot = (unshare[0], "--root", root)
    return script(
        root.parent / "run",
        *unshare,
        "sh",
        "-ec",
        enter,
        "-",
        root,
        *config["Env"],
        *chroot,
        *config["Entrypoint"],
    )


def test_the_image_runs_by_itself(unshare, image, tmp_path):
    root = tmp_path / "root"
    config = unpack(image, root)
    assert config["User"] == "65532:65532"
    program = contained(unshare, root, config)
    (root / "etc/hosts").write_text("127.0.0.1 engine.test\n")
    assert answers(program, "engine.test")
    run(program, "install", "/tmp/drover")
    authorities = ssl.create_default_context(cafile=root / "etc/ssl/certs/ca-certificates.crt")
    assert authorities.cert_store_stats()["x509_ca"] > 100


def notices_in(folder):
    """The packages in its index, each of which must have a text."""
    names = {*re.findall(r"^(\S+) \d\S*: \S", (folder / "INDEX").read_text(), re.MULTILINE)}
    assert {each.name for each in folder.iterdir()} == {*names, "INDEX"}
    return names


def test_the_archives_have_the_licences_of_what_they_hold(unpacked, image, tmp_path):
    environment, home = Environment(Path(sys.prefix)), unpacked.parents[1]
    if not environment.texts("openssl"):
        pytest.skip("conda's package cache was cleaned")
    bundled = environment.owners(f"lib/{each.name}" for each in home.glob("lib/*"))
    sources = "".join(each.read_text() for each in ROOT.glob("src/**/*.[hc]*"))
    headers = {f"include/{each}" for each in re.findall(r"#include <(.*)>", sources)}
    included = environment.owners(each for each in headers if Path(sys.prefix, each).is_file())
    assert {"openssl", "libsodium", "cli11", "libboost-headers"} <= bundled | included

    folder = home / "share/licenses"
    assert bundled | included <= notices_in(folder)
    assert not notices_in(folder) & {"ca-certificates", "gtest", "python", "drover"}
    assert "Apache License" in (folder / "openssl/LICENSE.txt").read_text()
    assert "Version 3, 29 June 2007" in (folder / "libstdcxx/COPYING3").read_text()

    unpack(image, tmp_path)
    in_image = tmp_path / "opt/drover/share/licenses"
    assert notices_in(in_image) == {*notices_in(folder), "ca-certificates"}
    assert "LESSER GENERAL PUBLIC" in (in_image / "sysroot_linux-64/COPYING.LIB").read_text()


@pytest.mark.parametrize("cache", [{}, {"extracted_package_dir": "/no/such/folder"}])
def test_a_package_whose_texts_are_gone_is_still_listed(cache, tmp_path):
    record = {"name": "z", "version": "1.3", "license": "Zlib", "files": ["lib/libz.so"], **cache}
    (tmp_path / "conda-meta").mkdir()
    (tmp_path / "conda-meta/z.json").write_text(json.dumps(record))
    environment = Environment(tmp_path)
    [(name, index)] = environment.notices(environment.owners(["lib/libz.so"]), "top").items()
    assert name == "top/share/licenses/INDEX"
    assert index.content.endswith(b"\nz 1.3: Zlib\n")
    with pytest.raises(UnknownOriginError, match="lib/libother"):
        environment.owners(["lib/libz.so", "lib/libother.so"])


def test_every_image_that_we_name_is_pinned():
    runtimes = (ROOT / "src/workload/runtimes.cpp").read_text()
    named = [
        ":".join(pair) for pair in re.findall(r'image = "(.*?)",\s+\.version = "(.*?)"', runtimes)
    ]
    named += re.findall(r"--evaluation-image TEXT \[(.*?)\]", run(DROVER, "run", "--help"))
    assert len(named) == runtimes.count(".image = ") + 1
    for file in [*ROOT.glob("examples/*.yaml"), *ROOT.glob("docs/*.md")]:
        named += re.findall(r"\bimage: ([\w.:-]+/[\w./:@-]+)", file.read_text())
    assert [each for each in named if not re.search(r":[^/]*\d[^/]*$", each)] == []


@pytest.mark.interop
def test_umoci_unpacks_the_image(unshare, image, version, tmp_path):
    with tarfile.open(image) as archive:
        archive.extractall(tmp_path / "layout", filter="data")
    named = f"{tmp_path / 'layout'}:{version}"
    run(peer("umoci"), "unpack", "--rootless", "--image", named, tmp_path / "bundle")
    process = json.loads((tmp_path / "bundle/config.json").read_text())["process"]
    config = {"Env": process["env"], "Entrypoint": process["args"]}
    assert answers(contained(unshare, tmp_path / "bundle/rootfs", config))


@pytest.mark.interop
def test_a_release_goes_to_a_registry_and_its_chart_names_its_image(dist, image, version, tmp_path):
    skopeo = Path(peer("skopeo"))
    assert json.loads(run(skopeo, "inspect", f"docker-archive:{image}"))["Os"] == "linux"
    with socket.create_server(("127.0.0.1", 0)) as free:
        host = f"127.0.0.1:{free.getsockname()[1]}"
    config = {"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": host}}
    (tmp_path / "registry.yml").write_text(yaml.safe_dump(config))
    env = {**os.environ, "PATH": f"{os.environ['PATH']}:{skopeo.parent}"}
    with subprocess.Popen([peer("docker-registry"), "serve", tmp_path / "registry.yml"]) as server:
        try:
            eventually(lambda: is_listening(host))
            advice = run(ROOT / "tools/package/publish.sh", f"{host}/team", dist, env=env)
            rendered = run("helm", "template", *advice.split()[2:], "--plain-http")
            pushed = f"docker://{host}/team/drover:{version}"
            digest = json.loads(run(skopeo, "inspect", "--tls-verify=false", pushed))["Digest"]
        finally:
            server.kill()
    assert digest.removeprefix("sha256:") in run("tar", "-tf", image)
    assert {*re.findall(r'image: "(.*)"', rendered)} == {f"{host}/team/drover:{version}@{digest}"}


def is_listening(address):
    host, _, port = address.partition(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def test_the_workflow_allows_user_namespaces_before_it_tests():
    workflow = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())
    commands = [step.get("run", "") for step in workflow["jobs"]["release"]["steps"]]
    before = "".join(commands[: commands.index("./dev test")])
    assert "kernel.apparmor_restrict_unprivileged_userns=0" in before


@pytest.mark.interop
def test_the_workflow_lints():
    run(peer("actionlint"), *ROOT.glob(".github/workflows/*.yml"))
