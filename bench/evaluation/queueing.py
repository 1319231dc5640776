"""Kueue's side, simulated: small CRDs for its kinds, and the statuses that it writes."""

from datetime import UTC, datetime

from bench.adapters.api import Object

GROUP = "kueue.x-k8s.io"
QUEUE = f"{GROUP}/queue-name"
KINDS = {
    "Workload": "workloads",
    "ResourceFlavor": "resourceflavors",
    "WorkloadPriorityClass": "workloadpriorityclasses",
}


def crds(version: str = "v1beta2") -> list[Object]:
    """They take any field."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    return [
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{GROUP}"},
            "spec": {
                "group": GROUP,
                "names": {"kind": kind, "plural": plural},
                "scope": "Namespaced" if kind == "Workload" else "Cluster",
                "versions": [served | {"subresources": {"status": {}}}],
            },
        }
        for kind, plural in KINDS.items()
    ]


def with_conditions(workload: Object, *changes: tuple[str, bool, str, str]) -> Object:
    """The patch of a status. A change is a type, whether it holds, a reason and a message."""
    conditions = {each["type"]: each for each in workload.get("status", {}).get("conditions", [])}
    for kind, holds, reason, message in changes:
        conditions[kind] = {
            "type": kind,
            "status": str(holds),
            "reason": reason,
            "message": message,
            "lastTransitionTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        }
    return {
        "metadata": {"resourceVersion": workload["metadata"]["resourceVersion"]},
        "status": {"conditions": [*conditions.values()]},
    }


def admission(workload: Object, flavor: str | None = None) -> Object:
    patch = with_conditions(
        workload,
        ("QuotaReserved", True, "QuotaReserved", ""),
        ("Admitted", True, "Admitted", ""),
        ("Evicted", False, "QuotaReserved", ""),
    )
    assignment = {"name": "main", "flavors": {"cpu": flavor} if flavor else {}}
    patch["status"]["admission"] = {"clusterQueue": "shared", "podSetAssignments": [assignment]}
    return patch


def eviction(workload: Object, reason: str = "Preempted") -> Object:
    return with_conditions(workload, ("Evicted", True, reason, "another needs the quota"))
