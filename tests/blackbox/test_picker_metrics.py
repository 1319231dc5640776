"""llm-d's metrics, under both generations of names."""

import json
import re

import pytest
from harness.ext_proc import request_body, request_headers
from harness.gateway import chat
from harness.picker import epp
from harness.raw_grpc import RawGrpc
from harness.sim import Sim
from harness.waiting import eventually

USAGE = {
    "prompt_tokens": 70,
    "completion_tokens": 5,
    "prompt_tokens_details": {"cached_tokens": 64},
}
STREAM = f'data: {{"choices":[]}}\n\ndata: {json.dumps({"usage": USAGE})}\n\ndata: [DONE]\n\n'
TENANT = "x-llm-d-inference-fairness-id"


@pytest.fixture(scope="module")
def sim():
    with Sim(endpoints=2) as running:
        yield running


def label_values(picker, name, label):
    page = picker.status_page("/metrics").body.decode()
    return set(re.findall(rf'^{name}\{{(?:.*,)?{label}="((?:[^"\\]|\\.)*)"', page, re.MULTILINE))


def test_a_request_is_counted_under_both_names_even_when_its_usage_is_cut_in_two(sim):
    body = json.dumps(chat(model="alias", stream=True))
    with epp(sim.endpoints, "--enable-grpc-stream-metrics") as picker:
        for tenant in ("a", "b"):
            with picker.open(body, {TENANT: tenant, "x-llm-d-model-name-rewrite": "sim"}) as call:
                call.decision()
                assert (
                    picker.metric("inference_objective_running_requests", model_name="alias") == 1
                )
                assert picker.metric("llm_d_epp_request_running", fairness_id=tenant) == 1
                call.respond(
                    STREAM[:50], STREAM[50:], headers={"content-type": "text/event-stream"}
                )
        models = {"model_name": "alias", "target_model_name": "sim"}
        for older, newer, each in [
            ("request_total", "request_total", 1),
            ("request_duration_seconds_count", "request_duration_seconds_count", 1),
            ("request_sizes_sum", "request_size_bytes_sum", len(body)),
            ("response_sizes_sum", "response_size_bytes_sum", len(STREAM)),
            ("input_tokens_sum", "request_input_tokens_sum", 70),
            ("output_tokens_sum", "request_output_tokens_sum", 5),
            ("prompt_cached_tokens_sum", "request_cached_tokens_sum", 64),
            ("normalized_time_per_output_token_seconds_count", "request_ntpot_seconds_count", 1),
            ("request_ttft_seconds_count", "request_ttft_seconds_count", 1),
            ("request_tpot_seconds_count", "request_streaming_tpot_seconds_count", 1),
        ]:
            assert picker.metric(f"inference_objective_{older}", **models) == 2 * each, older
            mine = picker.metric(f"llm_d_epp_{newer}", **models, fairness_id="a", priority=0)
            assert mine == each, newer
        buckets = [
            picker.metric("inference_objective_input_tokens_bucket", le=le)
            for le in (64, 128, 32778, "+Inf")
        ]
        assert buckets == [0, 2, 2, 2]
        assert picker.metric("llm_d_epp_request_streaming_itl_seconds_count") == 2
        assert picker.metric("llm_d_epp_request_ttft_seconds_count", streaming="true") == 2
        assert picker.metric("llm_d_epp_request_running") == 0
        assert picker.metric("llm_d_epp_extproc_streams_total", code="OK") == 2
        for prefix in ("inference_extension", "llm_d_epp"):
            assert picker.metric(f"{prefix}_scheduler_attempts_total", status="success") == 2
            assert picker.metric(f"{prefix}_scheduler_e2e_duration_seconds_count") == 2
            assert picker.metric(f"{prefix}_prefix_indexer_hit_ratio_count") == 2
            assert picker.metric(f"{prefix}_info") == 1

        samples = re.findall(r"^([^#].*) \S+$", picker.status_page("/metrics").body.decode(), re.M)
        assert len(samples) == len(set(samples))


def test_errors_and_pools_are_counted(sim):
    with epp(sim.endpoints) as picker:
        picker.pick(b"not JSON")
        picker.pick(chat(), subset=[])
        for name in ("inference_objective_request_error_total", "llm_d_epp_request_error_total"):
            assert picker.metric(name, error_code="BadRequest") == 1
            assert picker.metric(name, error_code="ServiceUnavailable", model_name="sim") == 1
        assert picker.metric("llm_d_epp_scheduler_attempts_total", status="failure") == 1
        eventually(lambda: picker.metric("inference_pool_ready_pods") == 2)
        assert picker.metric("llm_d_epp_ready_endpoints") == 2
        pods = label_values(picker, "inference_pool_per_pod_queue_size", "model_server_pod")
        assert pods == set(sim.endpoints)
        # The dashboard and the alerts read these, also where there is no gateway.
        assert label_values(picker, "drover_endpoint_ejected", "endpoint") == pods
        assert picker.metric("drover_model_endpoints") >= 2


def test_label_values_that_clients_choose_are_capped_and_stay_text(sim):
    with epp(sim.endpoints) as picker, RawGrpc(picker.grpc_address) as raw:
        picker.pick(chat(model='a"b\nc\\'), {TENANT: b"\xff"})
        for n in range(1100):
            raw.open(request_headers({TENANT: n}), request_body(chat(model=f"m{n}")))
        raw.sync()
        models = label_values(picker, "llm_d_epp_request_total", "model_name")
        tenants = label_values(picker, "llm_d_epp_request_total", "fairness_id")
        assert len(models) == len(tenants) == 1001
        assert {"other", r"a\"b\nc\\"} <= models and {"other", "?"} <= tenants
        assert picker.metric("inference_objective_request_total") == 1101
