"""Beside AIBrix's own files: DROVER_AIBRIX_CRD names its ModelAdapter CRD, and
DROVER_AIBRIX_CONTROLLER its controller manager, which listens on every interface."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml
from harness.adapters import FINALIZER, Site, drover
from harness.adapters_aibrix import crd_changed, exercise
from harness.adapters_status import check_agreement
from harness.adapters_traffic import weights_of
from harness.gateway import chat
from harness.private_network import IPV4, private_network
from harness.waiting import eventually

CRD, CONTROLLER = map(os.environ.get, ("DROVER_AIBRIX_CRD", "DROVER_AIBRIX_CONTROLLER"))
pytestmark = [
    pytest.mark.interop,
    pytest.mark.skipif(not CRD, reason="set DROVER_AIBRIX_CRD to AIBrix's ModelAdapter CRD"),
]


@pytest.fixture(scope="module")
def cluster(bare_cluster):
    theirs = yaml.safe_load(Path(CRD).read_text())["spec"]["versions"]
    with crd_changed(bare_cluster, lambda _: theirs):
        yield bare_cluster


@private_network
def test_everything_works_under_its_crd(cluster):
    with drover(cluster) as router, Site(cluster) as site:
        exercise(router, site)


def let_aibrix_load(site, names):
    flags = ["--controllers=model-adapter-controller", "--disable-webhook"]
    with subprocess.Popen([CONTROLLER, "--kubeconfig", site.cluster.kubeconfig, *flags]) as aibrix:
        try:
            eventually(lambda: all(site.status(name).get("phase") == "Running" for name in names))
        finally:
            aibrix.kill()


@pytest.mark.skipif(not CONTROLLER, reason="set DROVER_AIBRIX_CONTROLLER to AIBrix's controller")
@private_network
def test_drover_takes_over_from_its_controller_without_a_reload(cluster):
    def placements():
        return {name: site.instances(name) for name in urls}

    def identities():
        owned = site.of("services").list() + site.of("endpointslices").list()
        return sorted(each["metadata"]["uid"] for each in owned)

    urls = {"everywhere": "/adapters/sql", "once": "huggingface://org/sql"}
    labels = {"model.aibrix.ai/name": "sim", "adapter.model.aibrix.ai/enabled": "true"}
    with Site(cluster, port=8000, checked=False) as site:
        engines = [site.engine(f"pod-{n}", ip=str(IPV4[n]), labels=labels) for n in (10, 11)]
        for name, url in urls.items():
            site.adapter(name, url, replicas=None if name == "everywhere" else 1)
        let_aibrix_load(site, urls)
        before = placements(), identities(), [engine.sim.calls() for engine in engines]
        assert len(identities()) == 2 * len(urls)

        with drover(cluster) as router:
            for name in urls:
                site.await_condition(name, "Initialized", True)
                site.await_running(name)
                assert weights_of(router.request(chat(model=site.model(name))))
                stored = site.adapters.get(name)
                check_agreement(stored)
                assert stored["metadata"]["finalizers"] == [FINALIZER]
            engines[0].await_polls()
            assert (placements(), identities(), [each.sim.calls() for each in engines]) == before

            engines[0].delete()
            for name in urls:
                site.await_running(name, on="pod-11")
            slices = site.of("endpointslices")
            left = [[engines[1].ip]]
            eventually(
                lambda: [e["addresses"] for e in slices.get("everywhere")["endpoints"]] == left
            )
            for name in urls:
                site.delete(name)
            assert not engines[1].adapters()
