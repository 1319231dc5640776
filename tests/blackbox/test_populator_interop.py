"""With upstream's own controllers and requester, which listen on every interface. The nodes, GPUs
and engines are simulated."""

import contextlib
import json
import os
import subprocess

import pytest
from harness.actuation import HOSTNAME, Operator, Stage, notes
from harness.fma import SIM_LAUNCHER, TOKEN, D, lc, lpp
from harness.launcher import write_program
from harness.models_team import name_of
from harness.private_network import private_network
from harness.waiting import eventually

CONTROLLER, POPULATOR, REQUESTER = (
    os.environ.get(f"DROVER_FMA_{part}") for part in ("CONTROLLER", "POPULATOR", "REQUESTER")
)
pytestmark = [
    pytest.mark.interop,
    pytest.mark.skipif(
        not (CONTROLLER and POPULATOR and REQUESTER),
        reason="set DROVER_FMA_CONTROLLER, DROVER_FMA_POPULATOR and DROVER_FMA_REQUESTER",
    ),
]


@pytest.fixture
def stage(bare_cluster, tmp_path):
    with Operator(bare_cluster) as operator, Stage(operator, tmp_path) as made:
        yield made


@contextlib.contextmanager
def handed_to(program, stage):
    """That program of upstream's runs in place of our controller."""
    stage.operator.stop()
    argv = [program, "--kubeconfig", stage.cluster.kubeconfig, "--namespace", stage.name]
    with subprocess.Popen(argv) as process:
        try:
            yield
        finally:
            process.kill()
    stage.operator.start()


def plain_node(stage):
    """Upstream takes a node's name for its hostname label."""
    node = stage.node()
    stage.of("nodes").patch(node, metadata={"labels": {HOSTNAME: node}})
    return node


def without_token(requester, command=("drover", "requester", "--no-token"), **env):
    [container] = requester["spec"]["containers"]
    container["command"] = command
    container["env"].remove(TOKEN)
    container["env"] += [{"name": name, "value": value} for name, value in env.items()]
    return requester


@private_network
def test_upstreams_controller_drives_our_agents_and_leaves_us_its_sleeper(stage):
    node = plain_node(stage)
    stage.create(lc(command=[*SIM_LAUNCHER, "--no-token"]))
    stage.create(lpp("warm", {"launcher": 1}, {"stage": stage.name}))
    stage.config("chat")
    [launcher] = stage.launchers(1)
    with handed_to(CONTROLLER, stage):
        theirs = stage.use(without_token(stage.launched("chat-0", "chat", node)))
        sleeper = stage.instances(launcher)["chat"]
    ours = stage.serve(stage.launched("chat-1", "chat", node))
    assert name_of(launcher) == name_of(theirs) == name_of(ours)
    assert notes(ours)[D + "instance-id"] == sleeper["instance_id"]
    assert stage.instances(launcher) == {"chat": sleeper}


@private_network
def test_a_direct_provider_of_upstreams_is_woken_by_us(stage):
    node = plain_node(stage)
    gpu_map = {"metadata": {"name": "gpu-map"}, "data": {node: json.dumps({"GPU-0": 0})}}
    stage.of("configmaps").create(gpu_map)
    with handed_to(CONTROLLER, stage):
        theirs = stage.use(without_token(stage.direct("chat-0", "chat", node, more={})))
    ours = stage.serve(without_token(stage.direct("chat-1", "chat", node, more={})))
    assert name_of(ours) == name_of(theirs)


@private_network
def test_launchers_of_upstreams_populator_are_kept(stage):
    plain_node(stage)
    image = {"image": "theirs", "resources": {"limits": {"cpu": "0.5", "nvidia.com/gpu": 1}}}
    with handed_to(POPULATOR, stage):
        stage.create(lc(command=["python3", "launcher.py"], main=image, schedulerName="nobody"))
        stage.create(lpp("warm", {"launcher": 1}, {"stage": stage.name}))
        [theirs] = eventually(stage.pods.list)
    stage.of("LauncherPopulationPolicy").patch(
        "warm", spec=lpp("warm", {"launcher": 2}, {"stage": stage.name})["spec"]
    )
    [ours] = eventually(
        lambda: [pod for pod in stage.pods.list() if name_of(pod) != name_of(theirs)]
    )
    assert stage.pods.find(name_of(theirs)) and notes(ours) == notes(theirs)
    assert ours["spec"]["containers"] == same_token_volume(theirs, ours)["spec"]["containers"]


def same_token_volume(pod, other):
    [mine], [wanted] = ([v["name"] for v in each["spec"]["volumes"]] for each in (pod, other))
    return json.loads(json.dumps(pod).replace(mine, wanted))


@private_network
def test_our_controller_drives_upstreams_requester(stage):
    node = stage.node()
    answers = 'case "$1" in *memory*) echo "GPU-0, 0";; *) echo GPU-0;; esac'
    write_program(stage.folder / "nvidia-smi", f"#!/bin/sh\n{answers}\n")
    stage.create(lc())
    stage.config("chat")
    requester = stage.launched("chat-0", "chat", node)
    stage.serve(without_token(requester, [REQUESTER], PATH=str(stage.folder)))
    assert notes(stage.pods.get("chat-0"))[D + "accelerators"] == "GPU-0"
