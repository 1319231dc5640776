"""Accounts with exactly the rights that the chart gives Drover's components."""

import functools
import json
from pathlib import Path

import yaml

from harness.kube_api import Api, Collection
from harness.programs import ROOT
from harness.waiting import eventually

CHART = ROOT / "deploy/helm/drover"
RBAC = "rbac.authorization.k8s.io"
DEFAULT_COMPONENTS = "gateway,picker,adapters,models,actuation,evaluation,console"
_FILES = {"gateway": ["router"], "picker": ["router", "pools"]}

api_of = functools.cache(Api)


def rules_of(components, scope="cluster"):
    """For `drover run --components`. The scope "home" is Drover's own namespace."""
    parts = {part for each in components.split(",") for part in _FILES.get(each, [each])}
    files = [CHART / "rights" / f"{part}.yaml" for part in sorted(parts)]
    return [rule for file in files for rule in yaml.safe_load(file.read_text())[scope]]


def grants(rules):
    """The set of (group, resource, name, verb). The name of all objects is None."""
    return {
        (group, resource, name, verb)
        for rule in rules
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [None])
        for verb in rule["verbs"]
    }


def is_allowed(cluster, account, group, resource, name, verb, ns=None):
    """`account` is "namespace:name". Without `ns`, the question is about all namespaces."""
    resource, _, subresource = resource.partition("/")
    about = {"group": group, "resource": resource, "subresource": subresource, "name": name}
    spec = {
        "user": f"system:serviceaccount:{account}",
        "resourceAttributes": {**about, "verb": verb, "namespace": ns},
    }
    reviews = Collection(api_of(cluster), "/apis/authorization.k8s.io/v1/subjectaccessreviews")
    return reviews.create({"spec": spec})["status"]["allowed"]


@functools.cache
def _admin_config(cluster):
    return cluster.kubectl("config", "view", "--raw", "--flatten", "-o", "json")


@functools.cache
def kubeconfig_for(cluster, components=DEFAULT_COMPONENTS, home="default"):
    """Its context has the namespace `home`, which must exist."""
    api, name = api_of(cluster), "-".join([home, *sorted(components.split(","))])
    metadata = {"metadata": {"name": name}}
    accounts = api.of("serviceaccounts", home)
    accounts.create(metadata, exist_ok=True)
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": home}]
    for kind, scope, ns in (("ClusterRole", "cluster", None), ("Role", "home", home)):
        path = f"/apis/{RBAC}/v1/{f'namespaces/{ns}/' if ns else ''}{kind.lower()}"
        rules, role = rules_of(components, scope), {"apiGroup": RBAC, "kind": kind, "name": name}
        Collection(api, f"{path}s").create({**metadata, "rules": rules}, exist_ok=True)
        binding = {**metadata, "roleRef": role, "subjects": subjects}
        Collection(api, f"{path}bindings").create(binding, exist_ok=True)
        one = next(iter(grants(rules)))
        eventually(functools.partial(is_allowed, cluster, f"{home}:{name}", *one, ns))

    tokens = Collection(api, f"{accounts.path}/{name}/token")
    token = tokens.create({"spec": {"expirationSeconds": 86400}})["status"]["token"]
    config = json.loads(_admin_config(cluster))
    config["users"][0]["user"] = {"token": token}
    config["contexts"][0]["context"]["namespace"] = home
    file = Path(cluster.dir).parent / f"{name}.kubeconfig"
    file.write_text(json.dumps(config))
    return str(file)
