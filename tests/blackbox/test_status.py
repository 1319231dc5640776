"""`drover status`."""

import itertools
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.evaluation import Lab, evaluator
from harness.models import open_model, playground, sim_runtime
from harness.models_team import Team, named, new_home
from harness.programs import DROVER
from harness.tenant import Tenant
from harness.views import Terminal, add_adapter, drover, flags_for, status
from harness.waiting import eventually

LISTS = "models adapters sleepers nodes claims evaluations gates routers controllers gaps"


@pytest.fixture
def quiet(bare_cluster):
    """A namespace with no Drover to look after it."""
    with Team(bare_cluster) as team:
        yield team


def test_it_shows_every_part(bare_cluster):
    parts = "gateway,adapters,models,actuation,evaluation"
    with (
        evaluator(bare_cluster, components=parts, **new_home(bare_cluster)) as router,
        Lab(bare_cluster, router) as lab,
    ):
        node = lab.node(2)
        lab.add("napper", sleep="true")
        lab.declare(open_model("qwen"), sim_runtime("vllm"))
        lab.create(
            playground(
                "chat",
                "qwen",
                annotations={"drover.dev/lora": "true"},
                config={"backendName": "vllm"},
            )
        )
        lab.create(playground("orphan", "gone"))
        add_adapter(lab, "sql", "qwen")
        lab.scripted("exam")
        lab.scripted("done")
        lab.finish("done", 0.75)
        lab.answer("napper")
        eventually(
            lambda: [g["taken"] for g in named(status(lab)["nodes"])[node]["gpus"]] == [1, 0]
        )
        lab.rest("napper")
        lab.await_bar("exam")
        lab.await_end("done")
        eventually(lambda: status(lab)["adapters"][0]["state"] == "Serving")

        seen = status(lab)
        states = [(model["name"], model["state"]) for model in seen["models"]]
        assert states == [("orphan", "Failing"), ("chat", "Serving"), ("napper", "Asleep")]
        assert seen["adapters"][0]["pods"] == [seen["models"][1]["replicas"][0]["pod"]]
        [sleeper] = seen["sleepers"]
        assert (sleeper["model"], sleeper["node"], sleeper["gpus"]) == ("napper", node, ["GPU-0"])
        assert not any(gpu["taken"] for gpu in named(seen["nodes"])[node]["gpus"])
        assert len(seen["routers"]) == 1 and "models" in named(seen["controllers"])

        text = drover("status", *flags_for(lab)).stdout
        for row in (
            r"orphan +failing +0/1 +0 +ModelNotFound: there is no OpenModel",
            r"sql +serving +1/1 +qwen",
            rf"{node} +ready +0/2 +\(simulated\) .*asleep: napper",
            r"exam +running +none +5/10",
            r"done +done .* sums exact_match 0.75",
        ):
            assert re.search(f"^{row}", text, re.MULTILINE), text
        assert f"{lab.name}::chat" in drover("status", "-A", "--dir", bare_cluster.dir).stdout


def test_it_finds_the_cluster_and_says_when_there_is_none(quiet, tmp_path):
    bare = {"HOME": str(tmp_path)}
    done = drover("status", "-o", "json", env={**bare, "KUBECONFIG": quiet.cluster.kubeconfig})
    assert json.loads(done.stdout)["namespace"] == "default"
    assert all(isinstance(status(quiet)[name], list) for name in LISTS.split())
    assert "NO ROUTER, no controller" in drover("status", *flags_for(quiet)).stdout
    done = drover("status", env=bare)
    assert done.returncode == 1 and "there is no cluster" in done.stderr
    for flags in (["-A", "-n", "a"], ["-n", "a/b"], ["--rows", "-1"], ["--interval", "1s"]):
        assert drover("status", *flags, env=bare).returncode == 2


def test_the_rights_of_one_namespace_are_enough(quiet):
    quiet.create(playground("chat", "qwen"))
    rights = (("", "pods", "list"), ("inference.llmaz.io", "playgrounds", "list"))
    who = ("--kubeconfig", Tenant(quiet.cluster, quiet.name).account(*rights))
    text = eventually(lambda: drover("status", *who).stdout)
    assert re.search(r"^chat +starting", text, re.MULTILINE), text
    assert "You may not list" in text and "nodes" in text and "NO ROUTER" not in text
    done = drover("status", "-A", *who)
    assert done.returncode == 1 and "-n" in done.stderr


def test_a_terminal_is_redrawn_and_not_steered(quiet):
    command = (DROVER, "status", *flags_for(quiet), "--watch", "--interval", "100ms")
    with Terminal(*command, env={**os.environ, "TERM": "xterm", "NO_COLOR": ""}) as terminal:
        terminal.await_text("It has no model")
        quiet.create(playground("chat", "qwen"))
        said = {
            "type": "Progressing",
            "status": "False",
            "reason": "InvalidSpec",
            "message": "\033]0;title\a\u009b2J the end",
            "observedGeneration": 1,
            "lastTransitionTime": "2030-01-01T00:00:00Z",
        }
        quiet.of("pl").patch("chat/status", status={"conditions": [said]})
        shown = terminal.await_text("the end")
    assert "\033[H" in shown and "\033[31mchat" in shown
    assert not re.search("\033]|\a|\u009b", shown)
    printed = drover("status", *flags_for(quiet), "-o", "json").stdout
    assert printed.isascii() and json.loads(printed)["models"][0]["message"] == said["message"]


def test_a_pipe_gets_a_line_for_each_change(quiet):
    command = (DROVER, "status", *flags_for(quiet), "-w", "--interval", "100ms", "-o", "json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watch:
        try:
            seen = [json.loads(watch.stdout.readline())]
            quiet.create(playground("chat", "qwen"))
            while not seen[-1]["models"]:
                seen.append(json.loads(watch.stdout.readline()))
            timeless = [each | {"time": None} for each in seen]
            assert len(seen) > 1 and all(a != b for a, b in itertools.pairwise(timeless))
            watch.stdout.close()
            quiet.of("pl").delete()
            watch.wait(60)  # It ends with its reader.
        finally:
            watch.kill()


@pytest.mark.interop
def test_a_thousand_models_fit_one_screen(quiet):
    with ThreadPoolExecutor(8) as writers:
        list(writers.map(quiet.create, (playground(f"m{i}", "qwen") for i in range(1000))))
    lines = drover("status", *flags_for(quiet)).stdout.splitlines()
    assert len(lines) < 50
    shown = sum(line.startswith("m") for line in lines)
    assert f"... and {1000 - shown} more: {1000 - shown} failing" in lines
    assert len(status(quiet)["models"]) == 1000
