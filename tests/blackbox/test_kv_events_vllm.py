"""Precise prefix routing against a real vLLM, on the CPU if need be.

DROVER_VLLM_PYTHON names a Python that has vLLM 0.32.0 or later.
"""

import itertools
import json

import pytest
from harness.gateway import chat, route
from harness.real_vllm import MODEL, PYTHON, real_vllm
from harness.waiting import eventually

from bench.processes import free_ports

pytestmark = pytest.mark.interop

COMPLETIONS = "/v1/completions"


def vllm(port, events):
    flags = ("--enable-scale-out", "--kv-events-config", json.dumps(events))
    return real_vllm("127.0.0.1", port, *flags)


def story(subject):
    return f"The {subject} walked along the river. " * 20


def completion(prompt, **fields):
    return {"model": "smol", "prompt": prompt, "max_tokens": 1, **fields}


@pytest.mark.skipif(not PYTHON, reason="set DROVER_VLLM_PYTHON")
def test_the_router_knows_what_vllm_has_cached():
    port, events_port, replay_port = free_ports(3)
    events = {
        "enable_kv_cache_events": True,
        "publisher": "zmq",
        "endpoint": f"tcp://127.0.0.1:{events_port}",  # vLLM dials any address without a wildcard.
        "replay_endpoint": f"tcp://127.0.0.1:{replay_port}",
        "topic": f"kv@127.0.0.1:{port}@{MODEL}",
    }
    flags = ["--kv-events", "--kv-events-bind", events["endpoint"], "--kv-speculative-ttl", "0s"]
    flags += ["--kv-events-replay-port", replay_port]
    early = [
        (chat(story("fox"), "smol", max_tokens=1), "/v1/chat/completions"),
        (completion(story("owl")), COMPLETIONS),
        (completion(list(range(1000, 1150)), cache_salt="pepper"), COMPLETIONS),
    ]
    with vllm(port, events) as engine:
        for body, path in early:  # Before the router starts, so it must learn of them by replay.
            assert engine.request(body, path=path).status == 200
        with route([f"127.0.0.1:{port}"], *flags) as gateway:

            def if_cached(body, path=COMPLETIONS):
                return gateway.request(body, path=path, headers={"Prefer": "if-available"})

            numbers = itertools.count()

            def is_heard():
                engine.request(completion(story(next(numbers))), path=COMPLETIONS)
                return gateway.metric("drover_kv_live")

            eventually(is_heard, timeout=300)
            for body, path in early:
                answer = if_cached(body, path)
                assert answer.status == 200, answer.body
                assert answer.json["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
            assert if_cached(completion(story("elk"))).status == 412
            assert if_cached(completion(list(range(1000, 1150)))).status == 412
            assert gateway.metric("drover_kv_events_dropped_total") == 0
            assert gateway.metric("drover_kv_messages_dropped_total") == 0

            assert engine.request(b"", path="/reset_prefix_cache").status == 200
            # An idle vLLM keeps its events until its next step.
            assert engine.request(completion("Hello"), path=COMPLETIONS).status == 200
            eventually(lambda: gateway.metric("drover_kv_events_total", type="cleared"))
            assert if_cached(*early[0]).status == 412
