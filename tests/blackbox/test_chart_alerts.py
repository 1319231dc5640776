"""The alerts, played through the real promtool."""

import json
import re

import pytest
from harness.cluster import run
from harness.monitoring import ALERTS, alerts
from harness.peers import peer

pytestmark = pytest.mark.interop

FLAT, ONE, RISING = "0x120", "1x120", "0+60x120"  # Two hours, a sample each minute.
ANSWERS = 'drover_requests_total{model="m",code="200"}'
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
    "DroverCatalogInvalid": ({}, {"drover_capacity_catalog_errors_total": ("0x100 1x20", ONE)}),
    "DroverModelsThrashing": (
        {},
        {'drover_scaling_changes_total{reason="yield"}': ("0+2x120", "0+0.5x120")}
        | {'drover_scaling_changes_total{reason="wake"}': (RISING, RISING)},
    ),
}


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
