"""`./dev up` from the point where it has built: real llama.cpp pods on the real control plane."""

import os
import re
import shlex
import subprocess
import sys

import pytest
import yaml
from harness.cluster import Cluster, run
from harness.gateway import Client, chat
from harness.programs import BUILD_DIR, ROOT
from harness.traffic import Traffic
from harness.waiting import eventually

from tools.models.tiny import write_tiny_model


def quick_start(cluster, *args):
    argv = [
        sys.executable,
        "-m",
        "tools.quickstart",
        "--dir",
        cluster.dir,
        "--listen",
        "127.0.0.1:0",
        *args,
    ]
    environment = {**os.environ, "DROVER_BUILD_DIR": str(BUILD_DIR), "PYTHONPATH": str(ROOT)}
    return subprocess.run(argv, env=environment, capture_output=True, text=True, timeout=900)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    stopped = Cluster(tmp_path_factory.mktemp("quickstart") / "cluster")
    yield stopped
    stopped.down()


def leave_what_an_older_quick_start_made(cluster):
    deployment, pool = yaml.safe_load_all((ROOT / "examples/llama-cpp.yaml").read_text())
    deployment["spec"]["replicas"] = 0
    deployment["spec"]["template"]["metadata"]["annotations"] = {"drover.dev/model-modified": "1"}
    cluster.apply(deployment, pool)


@pytest.fixture(scope="module")
def printed(cluster, tmp_path_factory):
    model = tmp_path_factory.mktemp("my models") / "tiny $(one).gguf"
    write_tiny_model(model)
    leave_what_an_older_quick_start_made(cluster.up())
    done = quick_start(cluster, model)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def gateway(cluster, printed):
    cluster.up()
    return Client(cluster.gateway, cluster.metrics)


MODEL = "tiny-one"


def test_it_prints_an_answer_and_a_curl_line_that_works(cluster, gateway, printed):
    assert re.search(r"capital of France\?\n ?\w+ \w+", printed)
    assert f"{gateway.url}/v1" in printed
    assert cluster.console in printed
    assert b"<title>Drover" in Client(cluster.console).request(path="/").body
    assert cluster.kubeconfig in printed
    [curl] = re.findall(r"^  (curl .*)$", printed, re.MULTILINE)
    assert '"chat.completion"' in run(*shlex.split(curl), "--silent", "--fail", "--noproxy", "*")


def test_the_openai_client_works_against_llama_cpp(gateway):
    with gateway.openai() as client:
        assert [model.id for model in client.models.list()] == [MODEL]
        answer = client.chat.completions.create(**chat(model=f"default::{MODEL}"), max_tokens=5)
        assert answer.usage.completion_tokens == 5
        assert client.completions.create(model=MODEL, prompt="a", max_tokens=3).choices[0].text
        assert client.responses.create(model=MODEL, input="a", max_output_tokens=16).output_text
    assert gateway.request(chat(model=MODEL, max_tokens=3), "/v1/messages").json["content"][0][
        "text"
    ]


def settled_pods(cluster, gateway, count):
    def settled():
        pods = cluster.list("pods")
        return len(pods) == count == gateway.metric("drover_model_endpoints") and pods

    return [pod["metadata"]["name"] for pod in eventually(settled, timeout=120)]


def test_scaling_deleting_and_restarting_pods_loses_no_request(cluster, gateway):
    with Traffic(gateway, MODEL, max_tokens=200) as traffic:
        for replicas in (3, 1):
            cluster.kubectl("scale", "playground/chat", f"--replicas={replicas}")
            pods = settled_pods(cluster, gateway, replicas)
            traffic.wait_for_more()
        cluster.kubectl("delete", "pod", *pods)  # The only one, so requests must be held.
        traffic.wait_for_more()
        cluster.kubectl("scale", "playground/chat", "--replicas=2")
        old = set(settled_pods(cluster, gateway, 2))
        cluster.kubectl("annotate", "playground/chat", "drover.dev/restarted-at=now")
        eventually(lambda: old.isdisjoint(settled_pods(cluster, gateway, 2)), timeout=120)
        traffic.wait_for_more()


def test_a_stream_outlives_the_deletion_of_its_pod(cluster, gateway):
    response = gateway.send(chat(model=MODEL, stream=True, max_tokens=4000)).getresponse()
    cluster.kubectl("delete", "pods", "--all", "--wait=false")
    assert response.read().endswith(b"data: [DONE]\n\n")


def test_a_file_that_cannot_be_served_is_explained(cluster, gateway, tmp_path):
    assert "No such file" in quick_start(cluster, tmp_path / "absent.gguf").stderr
    (tmp_path / "notes.gguf").write_text("not a model")
    assert "is not a GGUF file" in quick_start(cluster, tmp_path / "notes.gguf").stderr
    (tmp_path / "cut.gguf").write_bytes(b"GGUF\3\0\0\0")
    done = quick_start(cluster, tmp_path / "cut.gguf")
    assert (done.returncode, "llamacpp cannot serve" in done.stderr) == (1, True)
    # Which ones varies: on a busy machine, llama.cpp exits before its logger has written the last.
    assert re.search(r"Its last lines were:\n.+\n", done.stderr), "the engine's own words"


@pytest.mark.interop
def test_the_default_model_knows_the_capital_of_france(cluster):
    done = quick_start(cluster)
    assert done.returncode == 0, done.stderr
    assert "The capital of France is Paris." in done.stdout
