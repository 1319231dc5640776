"""The kinds of fast model actuation as their users write them, and upstream's CRDs for them."""

import contextlib
import os
from pathlib import Path

import pytest
import yaml

from harness.adapters import api_of
from harness.kube_api import Collection
from harness.pods import POD_IP
from harness.waiting import eventually

D = "dual-pods.llm-d.ai/"
GROUP = "fma.llm-d.ai"
GPU = "nvidia.com/gpu"
PLURALS = {
    "InferenceServerConfig": "inferenceserverconfigs",
    "LauncherConfig": "launcherconfigs",
    "LauncherPopulationPolicy": "launcherpopulationpolicies",
}
TOKEN = {
    "name": "DROVER_ACTUATION_TOKEN",
    "valueFrom": {"secretKeyRef": {"name": "drover-actuation", "key": "token"}},
}
SIM_LAUNCHER = ("drover", "launcher", "--engine", "sim")


def _object(kind, name, spec, **metadata):
    metadata = {"name": name, **metadata}
    return {"apiVersion": f"{GROUP}/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def isc(name, options=None, port=8005, launcher="launcher", metadata=None, **server):
    """`server` may have env_vars, labels and annotations."""
    options = f"--model {name} --enable-sleep-mode" if options is None else options
    server = {"port": port, "options": options, **server}
    spec = {"launcherConfigName": launcher, "modelServerConfig": server}
    return _object("InferenceServerConfig", name, spec, **(metadata or {}))


def lc(name="launcher", max_instances=2, command=SIM_LAUNCHER, metadata=None, main=None, **spec):
    """`metadata` and `spec` are the template's, and `main` adds to its container."""
    container = {"name": "inference-server", "image": "ignored", "command": list(command)}
    spec = {"containers": [{**container, **(main or {})}], **spec}
    template = {"metadata": metadata or {}, "spec": spec}
    return _object("LauncherConfig", name, {"maxInstances": max_instances, "podTemplate": template})


def lpp(name, counts, labels=None, **resources):
    """`lpp("warm", {"launcher": 1}, {"pool": "a"}, cpu={"min": "2"})`"""
    selector = {"labelSelector": {"matchLabels": labels or {}}, "allocatableResources": resources}
    counts = [{"launcherConfigName": lc, "launcherCount": n} for lc, n in counts.items()]
    spec = {"enhancedNodeSelector": selector, "countForLauncher": counts}
    return _object("LauncherPopulationPolicy", name, spec)


def requester(name, annotations, gpus=1, labels=None, command=("drover", "requester"), **spec):
    """A Pod. Its annotations choose the mode: D + "inference-server-config" or "server-patch"."""
    container = {
        "name": "inference-server",
        "image": "ignored",
        "command": list(command),
        "env": [POD_IP] if "--no-token" in command else [POD_IP, TOKEN],
        "resources": {"limits": {GPU: str(gpus)} if gpus else {}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 1},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": annotations, "labels": labels or {}},
        "spec": {"containers": [container], **spec},
    }


def collection(cluster, kind, ns="default"):
    return Collection(api_of(cluster), f"/apis/{GROUP}/v1alpha1/namespaces/{ns}/{PLURALS[kind]}")


def try_to_create(cluster, manifest):
    """The API server's status and words. Nothing is stored."""
    path = collection(cluster, manifest["kind"]).path
    query = "dryRun=All&fieldValidation=Strict"
    status, body = api_of(cluster).call("POST", f"{path}?{query}", manifest)
    return status, body.decode()


def upstream_source():
    if not os.environ.get("DROVER_FMA_SOURCE"):
        pytest.skip("set DROVER_FMA_SOURCE to a checkout of llm-d-fast-model-actuation")
    return Path(os.environ["DROVER_FMA_SOURCE"])


def _await_verdicts(cluster, upstream):
    """Each of these is refused by one party's CRDs alone."""
    only_theirs_take = [isc("trial", launcher=""), lpp("trial", {"launcher": -1})]
    only_ours_take = lc("trial", misspelled=True)

    def settled():
        taken = [try_to_create(cluster, each)[0] == 201 for each in only_theirs_take]
        return taken == [upstream] * 2 and upstream != (
            try_to_create(cluster, only_ours_take)[0] == 201
        )

    eventually(settled)


@contextlib.contextmanager
def upstream_crds(cluster):
    """Upstream's schemas in place of ours, for a while."""
    files = sorted(upstream_source().glob(f"config/crd/{GROUP}_*.yaml"))
    crds = api_of(cluster).of("customresourcedefinitions")
    names = [f"{plural}.{GROUP}" for plural in PLURALS.values()]
    ours = {name: crds.get(name)["spec"]["versions"] for name in names}
    try:
        for file in files:
            theirs = yaml.load(file.read_text(), yaml.CSafeLoader)
            crds.patch(theirs["metadata"]["name"], spec={"versions": theirs["spec"]["versions"]})
        _await_verdicts(cluster, upstream=True)
        yield
    finally:
        for name, versions in ours.items():
            crds.patch(name, spec={"versions": versions})
        _await_verdicts(cluster, upstream=False)
