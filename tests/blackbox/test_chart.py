"""What the chart renders, and that its rights are the ones that Drover is run and tested with."""

import json
import re
import shutil

import pytest
import yaml
from harness.chart import IMAGE, refusal, render
from harness.cluster import run
from harness.monitoring import ALERTS, DASHBOARD
from harness.programs import DROVER, ROOT
from harness.rights import CHART, grants, rules_of

COMPONENTS = yaml.safe_load((CHART / "values.yaml").read_text())["components"]
READS = {"get", "list", "watch"}
EVERYTHING = {
    "components": {"capacity": True},
    "imagePullSecrets": [{"name": "registry"}],
    "crds": {"skipGroups": ["llmaz.io", "fma.llm-d.ai"]},
    "router": {
        "replicas": None,
        "extraArgs": ["--flow-control"],
        "tolerations": [{"operator": "Exists"}],
        "podAnnotations": {"a": "b"},
        "env": [{"name": "TZ", "value": "UTC"}],
        "disruptionBudget": {"maxUnavailable": "50%"},
    },
    "gateway": {
        "apiKeysSecret": "keys",
        "tlsSecret": "gateway-tls",
        "bareNames": ["*"],
        "ingress": {"enabled": True, "hosts": ["*.example.com"], "className": "nginx"},
        "httpRoute": {"enabled": True, "parentRefs": [{"name": "edge"}]},
    },
    "picker": {"tlsSecret": "picker-tls"},
    "capacity": {"catalog": (ROOT / "examples/catalog.json").read_text()},
    "evaluation": {"image": "mirror/lm-eval:1", "allowOnline": True, "allowCode": True},
    "console": {"tokenSecret": "admin"},
    "networkPolicies": {"namespaces": ["default"], "allowFrom": [{"namespaceSelector": {}}]},
    "monitoring": {each: {"enabled": True} for each in ("podMonitor", "alerts", "dashboard")},
}


@pytest.fixture(scope="module")
def usual():
    return render()


@pytest.fixture(scope="module")
def everything():
    return render(ns="default", **EVERYTHING)


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def args_of(objects, role):
    return pod_of(objects[f"Deployment/drover-{role}"])["containers"][0]["args"]


def held_by(objects, account, kind):
    """What the bindings to roles of that kind grant the account."""
    return {
        grant
        for each in objects.values()
        if each["kind"] == f"{kind}Binding" and each["subjects"][0]["name"] == account
        for grant in grants(objects[f"{kind}/{each['roleRef']['name']}"]["rules"])
    }


def test_it_lints_and_has_the_programs_version():
    run("helm", "lint", "--strict", CHART, "--set", f"image.repository={IMAGE}")
    chart, version = yaml.safe_load((CHART / "Chart.yaml").read_text()), run(DROVER, "--version")
    assert chart["version"] == chart["appVersion"] == version.split()[-1]


def test_drover_up_has_exactly_the_charts_rights(bare_cluster):
    objects = render("components.capacity=true")
    for kind in ("ClusterRole", "Role"):
        bindings = bare_cluster.list(f"{kind}Binding", ns="drover-system")
        account = {"kind": "ServiceAccount", "name": "drover", "namespace": "drover-system"}
        [role] = [each["roleRef"] for each in bindings if account in each.get("subjects", [])]
        ups = grants(bare_cluster.get(role["kind"], role["name"], "drover-system")["rules"])
        assert ups == held_by(objects, "drover", kind) | held_by(objects, "drover-router", kind)


@pytest.mark.parametrize("component", COMPONENTS)
def test_a_component_alone_has_the_rights_that_tests_give_it(component):
    objects = render(components={each: each == component for each in COMPONENTS})
    [deployment] = [each for each in objects.values() if each["kind"] == "Deployment"]
    pod = pod_of(deployment)
    assert f"--components={component}" in pod["containers"][0]["args"]
    same = "gateway" if component == "picker" else component  # It is run --without-pools.
    for kind, scope in (("ClusterRole", "cluster"), ("Role", "home")):
        assert held_by(objects, pod["serviceAccountName"], kind) == grants(rules_of(same, scope))
    assert ("Service/drover" in objects) == (component == "gateway")


def test_the_router_writes_only_leases_and_nobody_lists_secrets(everything):
    assert {verb for *_, verb in held_by(everything, "drover-router", "ClusterRole")} <= READS
    at_home = held_by(everything, "drover-router", "Role")
    assert {each for each in at_home if each[1] != "leases"} == {("", "secrets", "keys", "get")}
    given = {grant for each in everything.values() for grant in grants(each.get("rules", []))}
    assert {verb for _, kind, _, verb in given if kind == "secrets"} == {"get", "create"}
    assert not [each for each in given if "*" in each or each[0].startswith("rbac")]


def test_the_hook_may_write_our_crds_and_delete_none(usual):
    crds = json.loads(run(DROVER, "crds", "-o", "json"))["items"]
    [rule] = usual["ClusterRole/drover-crds"]["rules"]
    assert rule["resourceNames"] == sorted(crd["metadata"]["name"] for crd in crds)
    assert rule["verbs"] == ["get", "create", "patch"]
    assert not [name for name in usual if name.startswith("CustomResourceDefinition/")]
    assert not [name for name in render("crds.install=false") if name.endswith("-crds")]


def test_the_api_server_takes_it_all_under_the_restricted_policy(bare_cluster, everything):
    label = "pod-security.kubernetes.io/warn"
    built_in = [it for it in everything.values() if not re.match("monit|gatew", it["apiVersion"])]
    assert len(everything) - len(built_in) == 3
    bare_cluster.kubectl("label", "namespace/default", f"{label}=restricted")
    try:
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": built_in})
        strictly = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
        bare_cluster.kubectl("create", *strictly, "-f", "-", input=items)
    finally:
        bare_cluster.kubectl("label", "namespace/default", f"{label}-")
    for name in ("Deployment/drover-router", "Deployment/drover-controller", "Job/drover-crds"):
        assert pod_of(everything[name])["containers"][0]["securityContext"][
            "readOnlyRootFilesystem"
        ]


def test_every_flag_exists_and_every_file_is_mounted(everything):
    known = run(DROVER, "run", "--help").split()
    for role in ("router", "controller"):
        [container] = pod_of(everything[f"Deployment/drover-{role}"])["containers"]
        mounts = tuple(each["mountPath"] for each in container["volumeMounts"])
        for flag, _, value in (each.partition("=") for each in container["args"]):
            assert flag in known or not flag.startswith("--")
            assert value.startswith(mounts) or not value.startswith("/")
    assert "--gateway-url=https://drover.default.svc:8080" in args_of(everything, "controller")
    catalog = everything["ConfigMap/drover-catalog"]["data"]["catalog.json"]
    assert catalog == EVERYTHING["capacity"]["catalog"]


def test_timeouts_outlast_a_held_request(usual, everything):
    longest_hold, usual_hold, engine_timeout = 3600, 600, 600
    annotations = everything["Ingress/drover"]["metadata"]["annotations"]
    [rule] = everything["HTTPRoute/drover"]["spec"]["rules"]
    limits = [*rule["timeouts"].values(), *(v for k, v in annotations.items() if "timeout" in k)]
    assert min(int(each.removesuffix("s")) for each in limits) > longest_hold + engine_timeout

    times = re.findall(r"--drain-\w+=(\d+)s", " ".join(args_of(usual, "router")))
    grace = pod_of(usual["Deployment/drover-router"])["terminationGracePeriodSeconds"]
    assert grace > sum(map(int, times)) > usual_hold + engine_timeout


def test_every_ingress_controller_is_told_of_a_backend_with_tls():
    def annotations(*settings):
        gateway = {"ingress": {"enabled": True}, "service": {"annotations": {"mine": "kept"}}}
        objects = render(*settings, name="edge", gateway=gateway)
        kinds = ("Ingress", "Service")
        return {kind: objects[f"{kind}/edge-drover"]["metadata"]["annotations"] for kind in kinds}

    def added(kind):
        return dict(secure[kind].items() - plain[kind].items())

    plain, secure = annotations(), annotations("gateway.tlsSecret=tls")
    assert added("Ingress") == {
        "nginx.ingress.kubernetes.io/backend-protocol": "HTTPS",
        "nginx.org/ssl-services": "edge-drover",
        "haproxy.org/server-ssl": "true",
        "route.openshift.io/termination": "reencrypt",
    }
    assert added("Service") == {"projectcontour.io/upstream-protocol.tls": "https"}
    assert secure["Service"]["mine"] == "kept"


def selects(selector, labels):
    terms = selector.get("matchExpressions", [])
    assert {term["operator"] for term in terms} <= {"Exists"}
    has_keys = all(term["key"] in labels for term in terms)
    return has_keys and selector.get("matchLabels", {}).items() <= labels.items()


@pytest.mark.parametrize("engine", [{"drover.dev/lora": "true"}, {"dual-pods.llm-d.ai/dual": "a"}])
def test_a_leader_worker_set_reaches_only_engines_that_are_of_one(engine):
    objects = render(networkPolicies={"namespaces": ["default"]}).values()
    policies = [each["spec"] for each in objects if each["kind"] == "NetworkPolicy"]

    def reaches(source, target):
        """Within the namespace."""
        closing = [each for each in policies if selects(each["podSelector"], target)]
        peers = [peer for each in closing for rule in each["ingress"] for peer in rule["from"]]
        local = [peer["podSelector"] for peer in peers if "namespaceSelector" not in peer]
        return not closing or any(selects(each, source) for each in local)

    host, stranger = {"leaderworkerset.sigs.k8s.io/name": "big"}, {}
    assert not reaches(host, engine)
    assert reaches(host, engine | host)
    assert not reaches(stranger, engine | host)
    assert reaches(stranger, host)


def test_users_pods_get_the_same_image_and_a_digest_outranks_the_tag():
    digest = f"sha256:{'0' * 64}"
    objects = render("image.tag=other", f"image.digest={digest}")
    assert {*re.findall(rf'{IMAGE}[^"]*', json.dumps(objects))} == {f"{IMAGE}@{digest}"}
    assert f"--image={IMAGE}@{digest}" in args_of(objects, "controller")


def test_a_released_chart_has_its_digest_outside_the_values(tmp_path):
    chart, digest = shutil.copytree(CHART, tmp_path / "chart"), f"sha256:{'0' * 64}"
    with (chart / "Chart.yaml").open("a") as file:
        file.write(f"annotations:\n  imageDigest: {digest}\n")
    version = yaml.safe_load((chart / "Chart.yaml").read_text())["appVersion"]
    for tag, shown in [("", f"{version}@{digest}"), ("mine", "mine")]:
        text = run("helm", "template", chart, f"--set=image.repository={IMAGE},image.tag={tag}")
        assert {*re.findall(r'image: "(.*)"', text)} == {f"{IMAGE}:{shown}"}


def test_monitoring_offers_the_files_as_they_are(everything):
    assert everything["PrometheusRule/drover"]["spec"] == yaml.safe_load(ALERTS.read_text())
    assert everything["ConfigMap/drover-dashboard"]["data"]["drover.json"] == DASHBOARD.read_text()
    off = ("components.gateway=false", "components.picker=false", "monitoring.alerts.enabled=true")
    groups = render(*off)["PrometheusRule/drover"]["spec"]["groups"]
    assert [group["name"] for group in groups] == ["drover-controller"]


def test_a_long_or_numeric_name_gives_valid_objects():
    objects = render(name="a" * 53, ns="123")
    assert max(len(each["metadata"]["name"]) for each in objects.values()) <= 63
    assert {each["metadata"].get("namespace") for each in objects.values()} == {"123", None}
    assert len(objects) == len(render())


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ("image.repository=", "./dev package"),
        ("image.repository=example.com/drover:1", "repository"),
        ("components.gatway=true", "gatway"),
        ("router.replicas=two", "replicas"),
        ("gateway.httpRoute.enabled=true", "must name a Gateway"),
        ("gateway.ingress.enabled=true,components.gateway=false", "needs components.gateway"),
        ("capacity.catalog=a,capacity.catalogConfigMap=b", "not both"),
    ],
)
def test_a_mistake_is_named(settings, saying):
    assert saying in refusal(settings)
