"""The alerts, played through the real promtool, and the queries on a real picker's metrics."""

import json
import re

import pytest
from harness.cluster import run
from harness.gateway import chat
from harness.monitoring import (
    ALERTS,
    alerts,
    dashboard_queries,
    labels_by_metric,
    prometheus,
    reads_the_picker,
    series_in,
)
from harness.peers import peer
from harness.picker import epp, one_at_a_time_flags
from harness.sim import Sim
from harness.waiting import eventually

FLAT, ONE, RISING = "0x120", "1x120", "0+60x120"  # Two hours, a sample each minute.
ANSWERS = 'drover_requests_total{model="m",code="200"}'
PICKED = 'inference_objective_request_total{model_name="m",priority="0"}'
REFUSED = 'inference_objective_request_error_total{model_name="m",error_code="%s"}'
LEFT = (
    "inference_extension_flow_control_request_queue_duration_seconds_count"
    '{model_name="m",outcome="EvictedContextCancelled"}'
)
BROKEN = 'drover_picker_server_errors_total{model_name="m"}'
NOT_OURS = ("BadRequest", "PreconditionFailed", "ResourceExhausted", "ModelServerError")
# By alert: its own labels, and each series as it is in trouble and in health.
CASES = {
    "DroverRoutersDown": (
        {},
        {'up{job="drover-router",instance="a"}': (FLAT, FLAT)}
        | {'up{job="drover-router",instance="b"}': (FLAT, ONE)},
    ),
    "DroverControllersDown": ({}, {'up{job="drover-controller"}': ("1 stale", ONE)}),
    "DroverRequestsFailing": (
        {"model": "m"},
        {ANSWERS: (RISING, RISING)}
        | {ANSWERS.replace("200", "503"): ("0+4x120", "0+2x120")}
        | {ANSWERS.replace("200", "429"): (FLAT, RISING)},
    ),
    "DroverPickerRequestsFailing": (
        {"model_name": "m"},
        {PICKED: ("0+600x120", RISING)}
        | {REFUSED % "ServiceUnavailable": ("0+15x120", "0+62x120"), LEFT: (FLAT, RISING)}
        | {REFUSED % "Internal": ("0+15x120", FLAT), BROKEN: ("0+15x120", FLAT)}
        | {REFUSED % code: (RISING, RISING) for code in NOT_OURS},
    ),
    "DroverNoLeader": (
        {"lease": "drover-models"},
        {'drover_leader{lease="drover-models",instance="a"}': ("1x110 0x10", "1x117 0x3")}
        | {'drover_leader{lease="drover-models",instance="b"}': (FLAT, FLAT)}
        | {'drover_leader{lease="drover-adapters",instance="a"}': (FLAT, FLAT)}
        | {'drover_leader{lease="drover-adapters",instance="b"}': (ONE, ONE)},
    ),
    "DroverRequestsWaiting": (
        {"model": "m"},
        {'drover_queued_requests{model="m",priority="normal"}': (ONE, "0x110 1x10")}
        | {'drover_queued_requests{model="m",priority="low"}': (ONE, ONE)},
    ),
    "DroverModelSaturated": (
        {"model": "m"},
        {'drover_model_saturation{model="m"}': (ONE, ONE)}
        | {'drover_model_endpoints{model="m"}': (ONE, FLAT)},
    ),
    "DroverEngineFailing": (
        {"pod": "p"},
        {'drover_endpoint_ejected{pod="p"}': ("1 0 " * 61, "0x115 1x5")},
    ),
    "DroverAdapterLoadsFailing": (
        {},
        {'drover_adapter_loads_total{result="failure"}': (RISING, "0x105 1x15")}
        | {'drover_adapter_loads_total{result="success"}': (FLAT, RISING)},
    ),
    "DroverNoCapacity": (
        {},
        {'drover_capacity_unplaced_pods{instance="leader"}': (ONE, "0x115 1x5")}
        | {'drover_capacity_unplaced_pods{instance="standby"}': (FLAT, FLAT)},
    ),
    "DroverCapacityWritesFailing": (
        {},
        {"drover_capacity_write_errors_total": (RISING, "0x115 9x5")},
    ),
    "DroverCatalogInvalid": (
        {},
        {'drover_capacity_catalog_invalid{instance="a"}': (ONE, "1x118 0x2")}
        | {'drover_capacity_catalog_invalid{instance="b"}': (FLAT, FLAT)},
    ),
    "DroverModelsThrashing": (
        {},
        {'drover_scaling_changes_total{reason="yield"}': ("0+2x120", "0+0.5x120")}
        | {'drover_scaling_changes_total{reason="wake"}': (RISING, RISING)},
    ),
}


@pytest.mark.interop
@pytest.mark.parametrize("alert", alerts(), ids=lambda alert: alert["alert"])
def test_it_fires_in_trouble_and_only_then(alert, tmp_path):
    labels, series = CASES[alert["alert"]]
    texts = {
        key: re.sub(r"\{\{ \$labels\.(\w+) \}\}", lambda found: labels[found[1]], text)
        for key, text in alert["annotations"].items()
    }
    firing = [{"exp_labels": labels | alert["labels"], "exp_annotations": texts}]
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": k, "values": v[case].strip()} for k, v in series.items()],
            "alert_rule_test": [
                {"eval_time": "2h", "alertname": alert["alert"], "exp_alerts": expected}
            ],
        }
        for case, expected in enumerate((firing, []))
    ]
    (tmp_path / "test.yaml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    run(peer("promtool"), "test", "rules", tmp_path / "test.yaml")


@pytest.fixture
def picker():
    with Sim() as sim, epp(sim.endpoints, *one_at_a_time_flags()) as running:
        yield running


def send_each_kind(picker):
    """`sim` fails only by its clients' faults, `broken` by its engine's, and `lost` has none."""
    queued = "llm_d_epp_flow_control_queue_size"
    with picker.open(chat()) as first:
        first.decision()
        with picker.open(chat()) as impatient:
            eventually(lambda: picker.metric(queued) == 1)
            impatient.cancel()
        eventually(lambda: picker.metric(queued) == 0)
        first.respond(b"{}", status=400)
    picker.pick(chat())
    with picker.open(chat(model="broken")) as call:
        call.decision()
        call.respond(b"{}", status=500)
    picker.pick(b"not JSON")
    picker.pick(chat(model="lost"), subset=[])


def picker_queries():
    queries = dashboard_queries() + [alert["expr"] for alert in alerts()]
    *panels, alert = filter(reads_the_picker, queries)
    assert panels
    return panels, alert


def test_the_picker_serves_every_metric_that_is_read_of_it(picker):
    send_each_kind(picker)
    errors = "drover_picker_server_errors_total"
    assert (picker.metric(errors), picker.metric(errors, model_name="broken")) == (1, 1)
    served = labels_by_metric(picker.status_page("/metrics").body.decode())
    panels, alert = picker_queries()
    for query in (*panels, alert):
        metrics, labels = series_in(query)
        assert metrics <= served.keys(), query
        assert labels <= set().union(*(served[name] for name in metrics)), query


@pytest.mark.interop
def test_a_real_prometheus_draws_the_picker_and_blames_it_for_no_clients_fault(picker, tmp_path):
    panels, alert = picker_queries()
    target = picker.metrics_url.removeprefix("http://")
    with prometheus(tmp_path, {"drover-router": [target]}) as ask:

        def shares():
            send_each_kind(picker)
            found = ask("query", query=alert.removesuffix("> 0.05"))["result"]
            return {each["metric"]["model_name"]: float(each["value"][1]) for each in found}

        eventually(lambda: shares() == pytest.approx({"sim": 0, "broken": 1, "lost": 1}))
        assert [query for query in panels if not ask("query", query=query)["result"]] == []
