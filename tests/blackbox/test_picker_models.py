"""What a picker that runs a config's plugins must still know of models and pools."""

import random
from contextlib import ExitStack

from harness.gateway import Client, chat
from harness.picker import epp
from harness.picker_config import config, plugin
from harness.sim import Sim
from harness.tenant import port_of
from harness.waiting import eventually

IF_CACHED = {"prefer": "if-available"}
PUBLISHING = ["--enable-scale-out", "--kv-events-port", 0, "--kv-replay-port", 0]


def text(seed):
    return random.Random(seed).randbytes(1024).hex()


def precise(sim, *more):
    ports = {"socketPort": port_of(sim.kv_events[0]), "replaySocketPort": port_of(sim.kv_replay[0])}
    producer = plugin("precise-prefix-cache-producer", kvEventsConfig={"podDiscoveryConfig": ports})
    return config(producer, plugin("prefix-cache-scorer"), *more)


def direct(sim):
    return Client(f"http://{sim.endpoints[0]}")


def test_an_adapter_has_prefixes_of_its_own():
    with Sim(*PUBLISHING) as sim:
        direct(sim).request({"lora_name": "sql", "lora_path": "/sql"}, "/v1/load_lora_adapter")
        direct(sim).request(chat(text(0), max_tokens=1))
        direct(sim).request(chat(text(1), model="sql", max_tokens=1))
        with epp(sim.endpoints, *precise(sim)) as picker:
            eventually(lambda: picker.pick(chat(text(1), model="sql"), IF_CACHED).destination)
            assert picker.pick(chat(text(0), model="sql"), IF_CACHED).status == 412


def test_the_base_model_has_no_adapter_affinity():
    flags = config(plugin("lora-affinity-scorer"))
    with Sim(endpoints=4) as sim, epp(sim.endpoints, *flags) as picker, ExitStack() as held:
        calls = (held.enter_context(picker.open(chat())) for _ in range(40))
        assert len({call.decision().destination for call in calls}) > 1


def test_one_unknown_model_does_not_end_precise_matching():
    with Sim(*PUBLISHING) as sim, epp(sim.endpoints, *precise(sim), "--threads", 1) as picker:
        direct(sim).request(chat(text(0), max_tokens=1))
        eventually(lambda: picker.metric("drover_kv_live") == 1)
        eventually(lambda: picker.pick(chat(text(0)), IF_CACHED).destination)
        picker.pick(chat(model="typo"))
        assert picker.pick(chat(text(0)), IF_CACHED).status is None


def test_the_kv_flag_keeps_the_configs_renderer():
    with Sim(*PUBLISHING) as sim, Sim("--enable-scale-out") as renderer:
        producer = plugin("token-producer", vllm={"url": f"http://{renderer.endpoints[0]}"})
        with epp(sim.endpoints, *precise(sim, producer), "--kv-events") as picker:
            picker.pick(chat())
            assert renderer.stats()["paths"].get("/v1/chat/completions/render") == 1
