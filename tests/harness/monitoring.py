"""The dashboard's and the alerts' queries."""

import contextlib
import json
import re
import socket
import subprocess
import urllib.parse

import yaml

from harness.gateway import Client
from harness.peers import peer
from harness.rights import CHART

ALERTS = CHART / "monitoring/alerts.yaml"
DASHBOARD = CHART / "monitoring/dashboard.json"


def alerts():
    return [
        rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]
    ]


def dashboard_queries():
    """As Grafana would send them, with every model chosen."""
    panels = json.loads(DASHBOARD.read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    return [each.replace("$__rate_interval", "5m").replace("$model", ".*") for each in queries]


def reads_the_picker(query):
    """Its counters appear only once it has been sent requests."""
    return "inference_" in query


def series_in(query):
    """The names of its metrics, and of the labels that it reads. Prometheus adds `up` and `job`."""
    matched = re.findall(r'(\w+)(?:=|=~|!=|!~)"', query)
    grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
    bare = re.sub(r"by \(.*?\)|\{.*?\}|\[.*?\]", "", query)
    metrics = re.findall(r"\b([a-z]\w+)\b(?!\s*\()", bare)
    return {*metrics} - {"and", "or", "up"}, {*matched, *grouped} - {"job"}


def labels_by_metric(page):
    found = {}
    for name, labels in re.findall(r"^(\w+)(\{.*\})? \S+$", page, re.MULTILINE):
        found.setdefault(name, set()).update(re.findall(r'(\w+)="', labels))
    return found


@contextlib.contextmanager
def prometheus(folder, targets_by_job):
    """A real one that has the alerts. Gives a function that calls its API."""
    jobs = [
        {"job_name": job, "honor_labels": True, "static_configs": [{"targets": targets}]}
        for job, targets in targets_by_job.items()
    ]
    often = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config = {"global": often, "rule_files": [str(ALERTS)], "scrape_configs": jobs}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def ask(route, **query):
        path = f"/api/v1/{route}?{urllib.parse.urlencode(query)}"
        try:
            answer = Client(f"http://{address}").request(path=path)
        except ConnectionError as error:
            raise AssertionError from error
        assert answer.status == 200, answer.body
        return answer.json["data"]

    files = ("--config.file=prometheus.yml", "--storage.tsdb.path=data")
    argv = [peer("prometheus"), f"--web.listen-address={address}", "--log.level=warn", *files]
    with subprocess.Popen(argv, cwd=folder) as server:
        try:
            yield ask
        finally:
            server.kill()
