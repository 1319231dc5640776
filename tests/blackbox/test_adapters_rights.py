"""What the controller needs of its cluster, and what `drover run` does without it."""

import subprocess

from harness.adapters import Site, api_of, drover, new_namespace
from harness.adapters_aibrix import CRD, engine_with_runtime
from harness.gateway import chat
from harness.programs import DROVER
from harness.tenant import Tenant
from harness.waiting import eventually

AIBRIX = "model.aibrix.ai"
POOLS = ("inference.networking.k8s.io", "inferencepools", "list watch")
# As docs/adapters.md lists them.
EVERYWHERE = (
    (AIBRIX, "modeladapters modeladapters/status", "list watch patch"),
    (AIBRIX, "modeladapters/finalizers", "update"),
    ("", "pods", "list watch patch"),
    ("", "secrets", "get"),
    ("", "services", "get list watch create patch delete"),
    ("discovery.k8s.io", "endpointslices", "get list watch create patch delete"),
    POOLS,
    ("events.k8s.io", "events", "create patch"),
)
AT_HOME = ("coordination.k8s.io", "leases", "get list watch create update delete")


def drover_as(cluster, *at_home, everywhere, components):
    home = Tenant(cluster, new_namespace(cluster, "account"))
    kubeconfig = home.account(*at_home, everywhere=everywhere)
    return drover(cluster, home=home.name, kubeconfig=kubeconfig, components=components)


def test_the_documented_rights_suffice(site, tmp_path):
    urls = "s3://bucket/v1", "s3://bucket/v2"
    engine, _ = engine_with_runtime(site, tmp_path, "a", store=dict.fromkeys(urls, 8))
    site.of("secrets").create({"metadata": {"name": "keys"}})
    with drover_as(site.cluster, AT_HOME, everywhere=EVERYWHERE, components="adapters") as limited:
        site.adapter("sql", urls[0], credentialsSecretRef={"name": "keys"})
        site.await_running("sql", on="a")
        eventually(lambda: site.of("services").find("sql"))
        site.edit("sql", artifactURL=urls[1])
        assert site.await_event("sql", "Swapped", "Normal")
        site.delete("sql")
        eventually(lambda: not engine.adapters() and not engine.drains())
        assert "forbidden" not in limited.log_text().lower()


def test_a_secret_that_may_not_be_read_is_reported(site, tmp_path):
    engine_with_runtime(site, tmp_path, "a")
    site.of("secrets").create({"metadata": {"name": "keys"}})
    rights = [rule for rule in EVERYWHERE if rule[1] != "secrets"]
    with drover_as(site.cluster, AT_HOME, everywhere=rights, components="adapters"):
        site.adapter("sql", "s3://bucket/v1", credentialsSecretRef={"name": "keys"})
        assert "keys" in site.await_unready("sql", "SecretNotFound")
        site.delete("sql")


def test_with_the_rights_of_a_router_alone_it_serves_what_engines_list(site):
    engine = site.engine("a")
    engine.load("by-hand", "/by/hand")
    site.adapter("sql")
    rights = ("", "pods", "list watch"), POOLS
    with drover_as(site.cluster, everywhere=rights, components="gateway,adapters") as router:
        for name in ("sim", "by-hand"):
            assert router.request(chat(model=site.model(name))).served_by == engine.address
        assert not site.status("sql") and engine.loads() == 1


def test_with_no_controller_an_adapter_is_routed_to_the_engines_that_list_it(site):
    _, holder = site.engine("a"), site.engine("b")
    holder.load("sql", "/adapters/sql")
    site.adapter("sql")
    with drover(site.cluster, components="gateway") as router:
        assert router.request(chat(model=site.model("sql"))).served_by == holder.address


def test_it_starts_without_the_crd_and_sets_to_work_when_that_comes(bare_cluster):
    crds = api_of(bare_cluster).of("customresourcedefinitions")
    crd = {"metadata": {"name": CRD}, "spec": crds.get(CRD)["spec"]}
    crds.delete(CRD)
    try:
        eventually(lambda: not crds.find(CRD))
        with drover(bare_cluster):
            crds.create(crd)
            with Site(bare_cluster) as site:
                site.engine("a")
                site.adapter("sql")
                site.await_running("sql", on="a")
    finally:
        crds.create(crd, exist_ok=True)


def test_an_unknown_default_scheduler_is_refused_at_start():
    argv = [DROVER, "run", "--model-adapter-scheduler-policy", "fastest"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode != 0 and "fastest" in done.stderr


def test_a_controller_that_may_not_read_its_cluster_is_not_ready(site):
    rights = [rule for rule in EVERYWHERE if rule[1] != "pods"]
    blind = drover_as(site.cluster, AT_HOME, everywhere=rights, components="adapters")
    blind.wait_until_ready = False
    with blind:
        eventually(lambda: "pods is forbidden" in blind.log_text())
        assert blind.status_page("/readyz").status == 503


def test_its_metrics_say_which_replica_leads(site):
    def series(replica):
        page = replica.status_page("/metrics").body.decode()
        return [line for line in page.splitlines() if line.startswith("drover_leader")]

    with drover(site.cluster, components="adapters") as first:
        eventually(lambda: series(first) == ['drover_leader{lease="drover-adapters"} 1'])
        with drover(site.cluster, home=first.home, components="adapters") as second:
            eventually(lambda: series(second) == ['drover_leader{lease="drover-adapters"} 0'])
