"""What `drover driver` takes from git and S3, and pushes to an OCI registry."""

import base64
import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import urllib.parse

import pytest
from harness.certificates import make_certificate
from harness.driver import Driver, Server, stand_in
from harness.gateway import Client
from harness.waiting import eventually

BOTH = ("--allow-online", "--allow-code")
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
REGISTRY = os.environ.get("DROVER_DOCKER_REGISTRY")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"), "store")


@pytest.fixture(scope="module")
def repository(tmp_path_factory, certificate):
    """Its URL, and the first of the two commits of the branch "next"."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    root = tmp_path_factory.mktemp("git")

    def git(*words, **options):
        argv = ["git", "-c", "user.name=T", "-c", "user.email=t@example.com", *words]
        return subprocess.run(argv, cwd=root, check=True, capture_output=True, **options).stdout

    def commit(text):
        (root / "evals/mine/t.yaml").write_text(text)
        git("add", ".")
        git("commit", "-m", text)
        return git("rev-parse", "--short", "HEAD").decode().strip()

    def serve(asked):
        if not asked.path.startswith("/tasks/"):
            return 404, b""
        if asked.method == "GET":
            references = git("upload-pack", "--stateless-rpc", "--advertise-refs", ".")
            kind = {"Content-Type": "application/x-git-upload-pack-advertisement"}
            return 200, b"001e# service=git-upload-pack\n0000" + references, kind
        return 200, git("upload-pack", "--stateless-rpc", ".", input=asked.body)

    git("init", "-b", "main")
    (root / "evals/mine").mkdir(parents=True)
    (root / "evals/mine/link").symlink_to(certificate[1])
    commit("main")
    git("checkout", "-b", "next")
    first = commit("first")
    commit("second")
    with Server(serve, certificate) as server:
        yield f"{server.url}/tasks", first


def test_takes_tasks_from_git(tmp_path, repository, certificate):
    url, first = repository

    def clone(*flags, url=url, path="evals/mine/"):
        flags = (*flags, f"--custom-task-git-url={url}", f"--custom-task-git-path={path}")
        return Driver(tmp_path, stand_in(), *flags, env={"GIT_SSL_CAINFO": certificate[0]})

    for flags, text in [
        ([], "main"),
        (["--custom-task-git-branch=next"], "second"),
        ([f"--custom-task-git-commit={first}"], "first"),
    ]:
        clone(*BOTH, *flags).results()
        assert (tmp_path / "tasks/mine/t.yaml").read_text() == text
    assert "PRIVATE KEY" not in (tmp_path / "tasks/mine/link").read_text()

    for permission in BOTH:
        assert "need allowOnline and allowCodeExecution" in clone(permission).failure()
    assert "gone" in clone(*BOTH, "--custom-task-git-branch=gone").failure()
    assert "must not begin with -" in clone(*BOTH, "--custom-task-git-branch=--orphan").failure()
    assert "not found" in clone(*BOTH, url=url + "-gone").failure()
    assert "must begin with https://" in clone(*BOTH, url=str(tmp_path)).failure()
    assert "it has no evals/other" in clone(*BOTH, path="evals/other").failure()
    assert "the path" in clone(*BOTH, path="evals/../..").failure()


def bucket(asked):
    objects = {"sets/hub/a.bin": b"weights", "sets/b.json": b"{}"}
    if "Credential=reader/" not in asked.headers.get("authorization", ""):
        return 403, b"<Error><Code>InvalidAccessKeyId</Code></Error>"
    if "list-type" not in asked.path:
        return 200, objects[asked.path.removeprefix("/models/")]
    entry = "<Contents><Key>{}</Key><Size>{}</Size></Contents>"
    listed = "".join(entry.format(key, len(data)) for key, data in objects.items())
    page = f"<ListBucketResult><IsTruncated>false</IsTruncated>{listed}</ListBucketResult>"
    return 200, page.encode()


def test_fills_hf_home_from_s3_and_keeps_the_key_from_lm_eval(tmp_path, certificate):
    (tmp_path / "hf_home/hub").mkdir(parents=True)
    (tmp_path / "hf_home/hub/kept").touch()
    with Server(bucket, certificate) as server:

        def download(**more):
            env = {"AWS_S3_ENDPOINT": server.url, "AWS_S3_BUCKET": "models\n", "AWS_PATH": "/sets"}
            env |= {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "s3cret-key"}
            command = stand_in("save(names=list(os.environ))")
            return Driver(tmp_path, command, "--download-assets-s3", env=env | more)

        assert "AWS_SECRET_ACCESS_KEY" not in download(S3_VERIFY_SSL="false").results()["names"]
        download(AWS_CA_BUNDLE=certificate[0]).results()
        assert "403" in download(S3_VERIFY_SSL="false", AWS_ACCESS_KEY_ID="other").failure()
        assert "certificate" in download().failure()
    home = tmp_path / "hf_home"
    files = {str(path.relative_to(home)) for path in home.rglob("*") if path.is_file()}
    assert files == {"b.json", "hub/a.bin", "hub/kept"}
    assert (home / "hub/a.bin").read_bytes() == b"weights"


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


LOGIN = base64.b64encode(b"robot:pass:word").decode()


class SimulatedRegistry:
    """Takes a Bearer token that it gives for LOGIN, and stumbles at the first upload."""

    def __init__(self):
        self.stored = {}
        self.stumbled = False

    def __call__(self, asked):
        url = urllib.parse.urlsplit(asked.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        shown = asked.headers.get("authorization")
        scope = "repository:team/results:pull,push"
        if url.path == "/token":
            known = shown == f"Basic {LOGIN}" and query == {"service": "r", "scope": scope}
            return (200, {"token": "pass"}) if known else (401, {})
        if shown != "Bearer pass":
            realm = f"https://{asked.headers['host']}/token"
            return (
                401,
                {},
                {"WWW-Authenticate": f'Bearer realm="{realm}",service="r",scope="{scope}"'},
            )
        if asked.method == "POST":
            return 202, b"", {"Location": "/upload/1?state=a%3D"}
        if asked.method == "PUT" and not self.stumbled:
            self.stumbled = True
            return 503, b""
        name = query.get("digest") or url.path.removeprefix("/v2/team/results/manifests/")
        if asked.method == "PUT":
            self.stored[name] = asked.body
            return 201, b""
        if name not in self.stored:
            return 404, {"errors": [{"code": "MANIFEST_UNKNOWN"}]}
        return 200, self.stored[name], {"Content-Type": MANIFEST}


def push(folder, registry, **more):
    env = {"OCI_REGISTRY": registry, "OCI_REPOSITORY": "team/results", "OCI_TAG": "v1"}
    env |= {"OCI_USERNAME": "robot", "OCI_PASSWORD": "pass:word"}
    command = stand_in("print('done'); save(names=list(os.environ))")
    return Driver(folder, command, "--upload-to-oci", env=env | more)


def check_artifact(driver, manifest, blob):
    assert "OCI_PASSWORD" not in driver.results()["names"]
    assert driver.said("Pushed")[0].endswith(digest_of(manifest))
    layers = json.loads(manifest)["layers"]
    titles = [layer["annotations"]["org.opencontainers.image.title"] for layer in layers]
    assert [re.sub(r"\d+", "N", title) for title in titles] == ["m/results_N.json", "stdout.log"]
    for title, layer in zip(titles, layers, strict=True):
        assert blob(layer["digest"]) == (driver.output / title).read_bytes()


def test_pushes_the_results_to_a_registry(tmp_path, certificate):
    registry = SimulatedRegistry()
    stored = registry.stored
    with Server(registry, certificate) as server:
        first = push(tmp_path, server.address, OCI_VERIFY_SSL="false")
        first.results()
        check_artifact(first, stored["v1"], stored.get)

        config = tmp_path / "config.json"
        config.write_text(json.dumps({"auths": {f"{server.url}/v1/": {"auth": LOGIN}}}))
        trusting = {"OCI_CA_BUNDLE": certificate[0], "OCI_PASSWORD": "wrong"}
        subject = f"{server.address}/team/results:v1"
        login = {"OCI_DOCKER_CONFIG": config, **trusting}
        push(tmp_path, server.address, OCI_TAG="v2", OCI_SUBJECT=subject, **login).results()
        assert json.loads(stored["v2"])["subject"]["digest"] == digest_of(stored["v1"])
        referrers = json.loads(stored[digest_of(stored["v1"]).replace(":", "-")])["manifests"]
        assert [entry["digest"] for entry in referrers] == [digest_of(stored["v2"])]

        for settings, words in [
            ({}, "certificate"),
            (trusting, "401: check the credentials"),
            (login | {"OCI_SUBJECT": "v9"}, "the subject v9: the registry answered 404"),
            (login | {"OCI_REPOSITORY": "../x"}, "not a repository's name"),
        ]:
            refused = push(tmp_path, server.address, **settings)
            assert words in refused.failure()
            assert not refused.said("Starting")


@pytest.mark.interop
@pytest.mark.skipif(not REGISTRY, reason="DROVER_DOCKER_REGISTRY names no registry")
def test_pushes_to_a_real_registry(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    bcrypt = "$2b$04$abcdefghijklmnopqrstuu7govE5p0NSk1WUEk5C2Qm3hpPC6VJ66"  # Of LOGIN's password.
    (tmp_path / "htpasswd").write_text(f"robot:{bcrypt}\n")
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "registry")}},
        "http": {"addr": address},
        "auth": {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(settings))
    client = Client(f"http://{address}")

    def get(path):
        headers = {"Authorization": f"Basic {LOGIN}", "Accept": f"{MANIFEST}, {INDEX}"}
        answer = client.request(path=f"/v2/team/results/{path}", headers=headers)
        assert answer.status == 200, answer.body
        return answer.body

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(client.address) == 0

    with subprocess.Popen([REGISTRY, "serve", tmp_path / "registry.yml"]) as process:
        try:
            eventually(listens)
            driver = push(tmp_path, client.url)
            driver.results()
            manifest = get("manifests/v1")
            check_artifact(driver, manifest, lambda digest: get(f"blobs/{digest}"))
            push(tmp_path, client.url, OCI_TAG="v2", OCI_SUBJECT=digest_of(manifest)).results()
            index = json.loads(get(f"manifests/{digest_of(manifest).replace(':', '-')}"))
            assert index["manifests"][0]["digest"] == digest_of(get("manifests/v2"))
            assert "401" in push(tmp_path, client.url, OCI_PASSWORD="wrong").failure()
        finally:
            process.kill()
