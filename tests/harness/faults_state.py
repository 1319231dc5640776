"""A world's state in a form that two runs of one scenario must agree on."""

import json
import re
from collections import Counter

# What the API server and Kubernetes' own controllers make up, or count.
_IGNORED = {
    *("uid", "resourceVersion", "managedFields", "generation", "clusterIP", "clusterIPs"),
    *("deployment.kubernetes.io/revision", "endpoints.kubernetes.io/last-change-trigger-time"),
}
# Of these kinds, only Kubernetes writes the status.
_FOREIGN_STATUS = {"deploy", "rs", "hpa", "pdb", "nodes", "claims", "persistentvolumeclaims"}
_VARIABLE = [
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UID"),
    (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME"),
    (r"127(\.\d+){3}(:\d+)?", "ADDRESS"),
    (r"kube-api-access-\w{5}", "kube-api-access"),
    (r"(?<![0-9a-zA-Z])[0-9a-f]{8,}(?![0-9a-zA-Z])", "DIGEST"),
    (r'(-hash|/nominal|/instance|/instance-id) = "[^"]+"', r"\1 = DIGEST"),
    (r"-[a-z0-9]{5}-dual-", "-*-dual-"),  # A provider is named after its first requester.
]


def _pruned(value, generation):
    if isinstance(value, list):
        return [_pruned(each, generation) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {key: _pruned(each, generation) for key, each in value.items() if key not in _IGNORED}
    if "observedGeneration" in kept:
        kept["observedGeneration"] = (
            "present" if kept["observedGeneration"] == generation else "old"
        )
    for key in ("conditions", "finalizers", "ownerReferences"):  # Their order means nothing.
        if isinstance(kept.get(key), list):
            kept[key].sort(
                key=lambda it: it if key == "finalizers" else it.get("type") or it["name"]
            )
    return {key: each for key, each in kept.items() if each not in ({}, [], None)}


def _essence(kind, stored):
    if kind in _FOREIGN_STATUS:
        stored.pop("status", None)
    elif kind == "pods":
        status = stored["status"]
        ready = [each["status"] for each in status.get("conditions", []) if each["type"] == "Ready"]
        restarts = [each["restartCount"] for each in status.get("containerStatuses", [])]
        stored["status"] = {"phase": status["phase"], "ready": ready, "restarts": restarts}
    return _pruned(stored, stored["metadata"].get("generation"))


def _made_up_names(objects):
    """Each with what stands for it."""
    for kind, found in objects.items():
        for metadata in (each["metadata"] for each in found):
            labels = metadata.get("labels", {})
            if "generateName" in metadata:
                yield metadata["name"], metadata["generateName"] + "*"
            if "pod-template-hash" in labels:
                yield labels["pod-template-hash"], "TEMPLATE"
            if kind in ("claims", "nodes"):
                yield metadata["name"], f"MACHINE({labels.get('node.kubernetes.io/instance-type')})"


def _leaves(path, value):
    if isinstance(value, list | dict) and value:
        for key, each in sorted(value.items()) if isinstance(value, dict) else enumerate(value):
            is_condition = path.endswith(".conditions") and isinstance(value, list)
            yield from _leaves(f"{path}.{each['type'] if is_condition else key}", each)
    else:
        yield f"{path} = {json.dumps(value)}"


def normalise(world, objects, engines, masks=()):
    """Sorted texts, one for each object and one for `engines`: a title, and a line for each field.
    `masks` are a scenario's further pairs of a pattern and its replacement."""
    names = sorted(set(_made_up_names(objects)), key=lambda pair: -len(pair[0]))

    def text_of(title, value):
        text = "\n".join([title, *_leaves("", value)])
        for name, alias in [*names, (world, "WORLD")]:
            text = text.replace(name, alias)
        for pattern, replacement in [*masks, *_VARIABLE]:
            text = re.sub(pattern, replacement, text)
        return text

    texts = [
        text_of(f"{kind}/{each['metadata']['name']}", _essence(kind, each))
        for kind, found in objects.items()
        for each in found
    ]
    return sorted([*texts, text_of("engines", engines)])


def difference(expected, found):
    """Lines with - for what is missing, and + for what is too much."""

    def titles(state):
        return Counter(text.partition("\n")[0] for text in state)

    def fields(state):
        texts = (text.split("\n") for text in state)
        return Counter(f"{title} {it}" for title, *lines in texts if title in both for it in lines)

    both = {title for title, count in titles(expected).items() if titles(found)[title] == count}
    missing = (titles(expected) - titles(found)) + (fields(expected) - fields(found))
    surplus = (titles(found) - titles(expected)) + (fields(found) - fields(expected))
    lines = [f"- {line}" for line in missing] + [f"+ {line}" for line in surplus]
    return "\n".join(sorted(lines, key=lambda line: line[2:]))
