"""Small pods for testing the node agent, and what to ask about them."""

from harness.waiting import eventually


def shell(script, name="main", **fields):
    return {"name": name, "image": "ignored", "command": ["sh", "-c", script], **fields}


def pod(name, *containers, metadata=None, **spec):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, **(metadata or {})},
        "spec": {"containers": containers, **spec},
    }


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def field_ref(path):
    return {"fieldRef": {"fieldPath": path}}


POD_IP = {"name": "POD_IP", "valueFrom": field_ref("status.podIP")}


def condition(status, kind):
    return next((c for c in status.get("conditions", []) if c["type"] == kind), {})


def is_ready(status):
    return condition(status, "Ready").get("status") == "True"


def first(status):
    """The status of the first container."""
    return status.get("containerStatuses", [{"state": {}, "restartCount": 0}])[0]


def await_status(cluster, name, holds):
    """The pod's status, once `holds` is true of it."""

    def look():
        status = cluster.get("pod", name)["status"]
        assert holds(status), status
        return status

    return eventually(look)


def await_phase(cluster, name, phase):
    return await_status(cluster, name, lambda status: status["phase"] == phase)


def await_log(cluster, name, text):
    def look():
        log = cluster.kubectl("logs", name)
        assert text in log
        return log

    return eventually(look)


def await_event(cluster, name, reason):
    """The message of the pod's first Event with that reason."""
    selector = f"--field-selector=involvedObject.name={name},reason={reason}"
    return eventually(lambda: cluster.list("events", selector))[0]["message"]


def output_of(cluster, manifest):
    """Runs a pod to its successful end, and returns its log."""
    name = manifest["metadata"]["name"]
    cluster.apply({**manifest, "spec": {**manifest["spec"], "restartPolicy": "Never"}})
    status = await_status(cluster, name, lambda s: s["phase"] in ("Succeeded", "Failed"))
    log = cluster.kubectl("logs", name)
    assert status["phase"] == "Succeeded", (status, log)
    return log
