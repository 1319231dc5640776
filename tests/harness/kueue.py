"""Kueue, simulated or real.

with SimulatedKueue(cluster) as kueue:
    kueue.admit(lab, "job")

`RealKueue` runs the program that DROVER_KUEUE names, with the CRD files in the folder
DROVER_KUEUE_CRDS. It listens on loopback only.
"""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

from bench.evaluation import queueing
from bench.evaluation.queueing import GROUP
from bench.processes import free_port
from harness.adapters import api_of
from harness.cluster import run
from harness.kube_api import Collection
from harness.models_team import name_of
from harness.pods import condition
from harness.waiting import eventually

PROGRAM, CRDS = map(os.environ.get, ("DROVER_KUEUE", "DROVER_KUEUE_CRDS"))
AVAILABLE = bool(PROGRAM and CRDS)
NEEDS = "set DROVER_KUEUE and DROVER_KUEUE_CRDS"
PRIORITY = f"{GROUP}/priority-class"
QUEUED = {queueing.QUEUE: "evals"}


def state_of(workload, type):
    found = condition(workload.get("status", {}), type)
    return found.get("status"), found.get("reason")


class Kueue:
    def __init__(self, cluster, version="v1beta2"):
        self.cluster, self.version = cluster, version

    def of(self, plural, lab=None):
        within = f"namespaces/{lab.name}/" if lab else ""
        return Collection(api_of(self.cluster), f"/apis/{GROUP}/{self.version}/{within}{plural}")

    def add(self, kind, name, ns=None, **fields):
        head = {"apiVersion": f"{GROUP}/{self.version}", "kind": kind}
        metadata = {"name": name} | ({"namespace": ns} if ns else {})
        eventually(lambda: self.cluster.apply({**head, "metadata": metadata, **fields}))

    def workloads(self, lab, job):
        found = self.of("workloads", lab).list()
        return [each for each in found if each["metadata"]["ownerReferences"][0]["name"] == job]

    def workload(self, lab, job, holds=bool, **states):
        """Once it has those conditions, each given as its status and reason."""

        def look():
            found = self.workloads(lab, job)
            assert len(found) == 1 and holds(found[0]), found
            assert {type: state_of(found[0], type) for type in states} == states, found[0].get(
                "status"
            )
            return found[0]

        return eventually(look, 120, what=f"the Workload of {job}")


class SimulatedKueue(Kueue):
    """The test is its scheduler."""

    def __enter__(self):
        self.cluster.apply(*queueing.crds(self.version))
        for plural in queueing.KINDS.values():
            eventually(lambda kind=plural: self.of(kind).list() == [])
        return self

    def __exit__(self, *_):
        for each in self.of("workloads").list():
            path = f"namespaces/{each['metadata']['namespace']}/workloads"
            self.of(path).patch(name_of(each), missing_ok=True, metadata={"finalizers": None})
        self.cluster.kubectl("delete", "crd", *map(name_of, queueing.crds()))

    def await_collector(self):
        """Kubernetes' garbage collector takes up to 30 s to notice a new kind."""
        nobody = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"}
        head = {"apiVersion": f"{GROUP}/{self.version}", "kind": "Workload"}
        workloads = self.of("namespaces/default/workloads")
        metadata = {"generateName": "orphan-", "ownerReferences": [nobody]}
        orphan = name_of(workloads.create({**head, "metadata": metadata}))
        eventually(lambda: not workloads.find(orphan), what="the garbage collector")

    def write(self, lab, job, make_patch):
        def attempt():
            workload = self.workload(lab, job)
            workloads = self.of("workloads", lab)
            return workloads.patch(f"{name_of(workload)}/status", **make_patch(workload))

        return eventually(attempt)

    def admit(self, lab, job, flavor=None, **status):
        def patch(workload):
            made = queueing.admission(workload, flavor)
            return made | {"status": made["status"] | status}

        return self.write(lab, job, patch)

    def evict(self, lab, job, reason="Preempted"):
        return self.write(lab, job, lambda workload: queueing.eviction(workload, reason))


class RealKueue(Kueue):
    """With its webhook for Workloads, which holds ours to Kueue's own rules."""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self.cluster.kubectl("apply", "--server-side", "-f", CRDS)
            self.cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
            port, health = free_port(), free_port()
            self._write_files(port, health)
            log = stack.enter_context((self.folder / "log").open("w"))
            env = {"KUBECONFIG": self.cluster.kubeconfig, "PATH": os.environ["PATH"]}
            env |= {"USER": "kueue", "HOME": str(self.folder)}
            self.process = subprocess.Popen(self._command(), env=env, stdout=log, stderr=log)
            stack.callback(self._stop)
            eventually(lambda: self._is_listening(port), 120, what="Kueue")
            self._add_webhook(port)
            self._exits = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def _write_files(self, port, health):
        subject = ("-subj", "/CN=kueue", "-addext", "subjectAltName=IP:127.0.0.1")
        files = ("-keyout", "tls.key", "-out", "tls.crt")
        run(
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            *subject,
            *files,
            cwd=self.folder,
        )
        config = {
            "apiVersion": f"config.{GROUP}/v1beta2",
            "kind": "Configuration",
            "internalCertManagement": {"enable": False},
            "leaderElection": {"leaderElect": False},
            "metrics": {"bindAddress": "0"},
            "health": {"healthProbeBindAddress": f"127.0.0.1:{health}"},
            "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(self.folder)},
            "featureGates": {"VisibilityOnDemand": False},
            "integrations": {
                "frameworks": ["batch/job"],
                "externalFrameworks": ["LMEvalJob.v1alpha1.trustyai.opendatahub.io"],
            },
        }
        (self.folder / "config.json").write_text(json.dumps(config))

    def _command(self):
        """It insists on certificates in /etc/kueue, so it gets an /etc of its own."""
        certificates = "/etc/kueue/metrics/certs"
        script = (
            f'mount -t tmpfs none /etc && mkdir -p {certificates} && cp "$1"/tls.* {certificates}'
            ' && exec "$0" --config "$1/config.json"'
        )
        return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, PROGRAM, self.folder]

    def _is_listening(self, port):
        if self.process.poll() is not None:
            raise RuntimeError("Kueue has exited")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def _add_webhook(self, port):
        rule = {"apiGroups": [GROUP], "apiVersions": [self.version]}
        rule |= {"operations": ["CREATE", "UPDATE"], "resources": ["workloads", "workloads/status"]}
        hook = {
            "name": "workloads.kueue.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [rule],
            "clientConfig": {
                "url": f"https://127.0.0.1:{port}/validate-kueue-x-k8s-io-{self.version}-workload",
                "caBundle": run("base64", "-w0", self.folder / "tls.crt"),
            },
        }
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "kueue"}}
        self.cluster.apply({**head, "kind": "ValidatingWebhookConfiguration", "webhooks": [hook]})

    def _stop(self):
        self.process.kill()
        self.process.wait()
        print((self.folder / "log").read_text()[-5000:])

    def queue(self, lab, flavor, gpus=1):
        """The LocalQueue `evals`, over a ClusterQueue that preempts lower priorities."""
        quota = [{"name": "nvidia.com/gpu", "nominalQuota": gpus}]
        group = {
            "coveredResources": ["nvidia.com/gpu"],
            "flavors": [{"name": flavor, "resources": quota}],
        }
        spec = {
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [group],
        }
        self.add("ClusterQueue", lab.name, spec=spec)
        self.add("LocalQueue", "evals", lab.name, spec={"clusterQueue": lab.name})
