"""Precise prefix routing through `drover route`, with simulated engines and with a publisher that
shares no code with ours."""

import contextlib
import itertools
import random

import msgpack
import pytest
import zmq
from harness.gateway import TIMEOUT, Client, chat, route
from harness.sim import Sim
from harness.waiting import eventually

COMPLETIONS = "/v1/completions"
HOSTS = ["127.0.41.1", "127.0.41.2"]
RENDER = "/v1/chat/completions/render"
NO_GUESSES = ["--kv-events", "--kv-speculative-ttl", "0s"]


def text(seed):
    return random.Random(seed).randbytes(1024).hex()


def port_of(address):
    return address.rpartition(":")[2]


def direct(sim):
    return Client(f"http://{sim.endpoints[0]}")


@contextlib.contextmanager
def engines(*flags):
    """Two, on different addresses and the same KV ports, as pods are."""
    flags = ["--enable-scale-out", *flags]
    with Sim(*flags, "--kv-events-port", 0, "--kv-replay-port", 0, listen=f"{HOSTS[0]}:0") as one:
        ports = ["--kv-events-port", port_of(one.kv_events[0])]
        ports += ["--kv-replay-port", port_of(one.kv_replay[0])]
        with Sim(*flags, *ports, listen=f"{HOSTS[1]}:0") as two:
            yield one, two


@contextlib.contextmanager
def following(sims, replay=True, flags=NO_GUESSES):
    flags = [*flags, "--kv-events-port", port_of(sims[0].kv_events[0])]
    if replay:
        flags += ["--kv-events-replay-port", port_of(sims[0].kv_replay[0])]
    with route([sim.endpoints[0] for sim in sims], *flags) as gateway:
        eventually(lambda: all(sim.stats()["kv_subscribers"] for sim in sims))
        eventually(lambda: not replay or gateway.metric("drover_kv_live") == len(sims))
        yield gateway


def blocks(gateway, sim):
    return gateway.metric("drover_kv_blocks", endpoint=sim.endpoints[0])


def warm(gateway, sim, body, **options):
    """Sends a request past the router, and waits until the router has heard of it."""
    before = gateway.metric("drover_kv_events_total", type="stored")
    assert direct(sim).request(body, **options).status == 200
    eventually(lambda: gateway.metric("drover_kv_events_total", type="stored") > before)


def await_scrape(sim):
    """Until a page that began after now has been read."""
    before = sim.stats()["paths"].get("/metrics", 0)
    eventually(lambda: sim.stats()["paths"].get("/metrics", 0) > before + 1)


def holder(gateway, body, **options):
    """The endpoint that the router believes to hold the prompt, if any."""
    answer = gateway.request(body, headers={"Prefer": "if-available"}, **options)
    return None if answer.status == 412 else answer.served_by


@pytest.mark.parametrize("form", [[], ["--kv-events-as-arrays"]], ids=["maps", "arrays"])
def test_a_prompt_goes_to_the_engine_that_cached_it_unseen(form):
    with engines(*form) as sims, following(sims) as gateway:
        for seed, sim in enumerate([sims[1], sims[1], sims[0], sims[1], sims[0], sims[0]]):
            body, path = [
                (chat(text(seed)), "/v1/chat/completions"),
                ({"model": "sim", "prompt": text(seed)}, COMPLETIONS),
                ({"model": "sim", "prompt": list(range(seed, seed + 500))}, COMPLETIONS),
            ][seed % 3]
            warm(gateway, sim, body, path=path)
            assert gateway.request(body, path=path).served_by == sim.endpoints[0]
        # Token ids need no renderer.
        assert sum(sim.stats()["paths"].get(f"{COMPLETIONS}/render", 0) for sim in sims) == 2


def test_what_the_engines_report_outweighs_the_home_beside_other_routers():
    with engines() as sims, following(sims) as gateway:
        for sim in sims:
            await_scrape(sim)  # The first page only tells where the counters stand.
            assert all(direct(sim).request(chat()).status == 200 for _ in range(10))
            await_scrape(sim)
        for seed in range(12):
            warm(gateway, sims[0], chat(text(seed)))
            assert gateway.request(chat(text(seed))).served_by == sims[0].endpoints[0]


@pytest.mark.parametrize("loss", ["eviction", "/reset_prefix_cache", "/sleep"])
def test_a_prompt_that_the_engine_has_lost_draws_nothing(loss):
    with engines("--kv-blocks", 40) as sims, following(sims) as gateway:
        body = chat(text(0))
        warm(gateway, sims[1], body)
        assert holder(gateway, body) == sims[1].endpoints[0]
        if loss == "eviction":
            warm(gateway, sims[1], chat(text(1)))
            warm(gateway, sims[1], chat(text(2)))
        else:
            assert direct(sims[1]).request(b"", path=loss).status == 200
            eventually(lambda: blocks(gateway, sims[1]) == 0)
        assert holder(gateway, body) is None


def test_adapters_and_salts_have_prefixes_of_their_own():
    with engines("--model", "sim", "--model", "alias") as sims:
        for sim in sims:
            adapter = {"lora_name": "sql", "lora_path": "/sql"}
            assert direct(sim).request(adapter, path="/v1/load_lora_adapter").status == 200
        with following(sims) as gateway:
            for sim, fields in [(sims[0], {"model": "sql"}), (sims[1], {"cache_salt": "s"})]:
                warm(gateway, sim, chat(text(0), **fields))
                assert holder(gateway, chat(text(0), **fields)) == sim.endpoints[0]
            assert holder(gateway, chat(text(0))) is None
            assert holder(gateway, chat(text(0), "alias", cache_salt="s")) == sims[1].endpoints[0]


def test_a_router_that_starts_late_catches_up_by_replay():
    with engines() as sims:
        assert direct(sims[1]).request(chat(text(0))).status == 200
        with following(sims) as gateway:
            assert holder(gateway, chat(text(0))) == sims[1].endpoints[0]


def test_without_replay_it_uses_what_it_has_heard_and_what_it_has_sent():
    with engines() as sims:
        for sim in sims:
            assert direct(sim).request(chat(text(0))).status == 200
        with following(sims, replay=False) as gateway:
            warm(gateway, sims[1], chat(text(1)))
            assert holder(gateway, chat(text(1))) == sims[1].endpoints[0]
            # No event will ever place this one, whose start was cached before.
            longer = chat(text(0) + text(2))
            first = gateway.request(longer).served_by
            assert holder(gateway, longer) == first
            assert gateway.metric("drover_kv_live") == 0


def test_engines_may_dial_in(tmp_path):
    address = f"ipc://{tmp_path}/kv"
    flags = ["--enable-scale-out", "--kv-events-connect", address]
    with (
        Sim(*flags, endpoints=2) as sim,
        route(sim.endpoints, *NO_GUESSES, "--kv-events-bind", address) as gateway,
    ):
        eventually(lambda: sim.stats(1)["kv_subscribers"])
        assert Client(f"http://{sim.endpoints[1]}").request(chat(text(0))).status == 200
        eventually(lambda: gateway.metric("drover_kv_live", endpoint=sim.endpoints[1]))
        assert holder(gateway, chat(text(0))) == sim.endpoints[1]
        sim.kill()
        eventually(lambda: gateway.metric("drover_kv_blocks") == 0)


def test_a_bound_socket_hears_only_its_endpoints_and_one_rank_of_each(tmp_path):
    address = f"ipc://{tmp_path}/kv"
    with (
        Sim() as sim,
        route(sim.endpoints, *NO_GUESSES, "--kv-events-bind", address) as gateway,
        zmq.Context() as context,
        context.socket(zmq.XPUB) as events,
    ):
        events.linger, events.rcvtimeo = 0, TIMEOUT * 1000
        events.connect(address)
        events.recv()
        for block, (pod, rank) in enumerate([("127.0.0.1", 5), ("127.0.0.1", 6), ("stranger", 5)]):
            events.send_multipart(Publisher.frames(0, block, pod, rank))
        dropped = "drover_kv_messages_dropped_total"
        eventually(lambda: gateway.metric(dropped, reason="unknown_endpoint") == 2)
        eventually(lambda: held(gateway) == [0])


def test_a_renderer_that_refuses_is_left_alone_and_logged_once():
    flags = ["--kv-events", "--kv-events-bind", "inproc://unused", "--threads", 1]
    with Sim() as sim, route(sim.endpoints, *flags) as gateway:
        for seed in range(50):
            assert gateway.request(chat(text(seed))).status == 200
        assert 1 <= sim.stats()["paths"][RENDER] < 10
        [line] = eventually(
            lambda: gateway.logged("cannot render prompts, so text is matched approximately")
        )
        assert "--enable-scale-out" in line["error"]


def test_a_renderer_of_its_own_gets_no_key_and_is_used_again_once_it_works():
    with engines() as sims, Sim("--enable-scale-out", "--record") as renderer:
        flags = [*NO_GUESSES, "--render-url", f"http://{renderer.endpoints[0]}"]
        with following(sims, flags=flags) as gateway:
            renderer.fault(0, status=500, on="other", count=1)
            assert gateway.request(chat(), headers={"Authorization": "Bearer k"}).status == 200
            assert "authorization" not in renderer.stats()["last_request"]["headers"]
            warm(gateway, sims[1], chat(text(0)))
            assert eventually(lambda: holder(gateway, chat(text(0)))) == sims[1].endpoints[0]
            assert RENDER not in sims[0].stats()["paths"]


class Publisher:
    """Speaks for one endpoint. Block N holds the token ids from 100 N on, and has no parent."""

    def __init__(self, context):
        self.events = context.socket(zmq.XPUB)
        self.events.setsockopt(zmq.XPUB_VERBOSE, 1)
        self.port = self.events.bind_to_random_port("tcp://127.0.0.1")
        self.replays = context.socket(zmq.ROUTER)
        self.replay_port = self.replays.bind_to_random_port("tcp://127.0.0.1")

    def await_subscriber(self):
        while self.events.recv() != b"\x01kv@":
            pass

    @staticmethod
    def frames(sequence, block, pod="pod", rank=None):
        ids = list(range(100 * block, 100 * block + 64))
        stored = ["BlockStored", [block.to_bytes(32)], None, ids, 64, None]
        payload = msgpack.packb([0.0, [stored], rank])
        return [f"kv@{pod}@model".encode(), sequence.to_bytes(8), payload]

    def store(self, sequence, block):
        self.events.send_multipart(self.frames(sequence, block))

    def replay(self, wanted, batches):
        client, _, first = self.replays.recv_multipart()
        assert int.from_bytes(first) == wanted
        for batch in batches:
            self.replays.send_multipart([client, b"", *self.frames(*batch)])
        self.replays.send_multipart([client, b"", b"", b"\xff" * 8, b""])


@contextlib.contextmanager
def published(replay=False, ttl="0s"):
    context = zmq.Context()
    context.setsockopt(zmq.RCVTIMEO, TIMEOUT * 1000)
    try:
        publisher = Publisher(context)
        flags = ["--kv-events", "--kv-speculative-ttl", ttl, "--kv-events-port", publisher.port]
        flags += ["--kv-events-replay-port", publisher.replay_port] if replay else []
        with Sim() as sim, route(sim.endpoints, *flags) as gateway:
            publisher.await_subscriber()
            yield publisher, gateway
    finally:
        context.destroy(linger=0)


def held(gateway):
    """Which of the first blocks the router believes to be cached."""
    bodies = ({"model": "sim", "prompt": list(range(100 * n, 100 * n + 65))} for n in range(5))
    return list(
        itertools.compress(range(5), (holder(gateway, b, path=COMPLETIONS) for b in bodies))
    )


@pytest.mark.parametrize(("ttl", "expected"), [("0s", [0]), ("10m", [0, 3])])
def test_a_prompt_may_count_as_cached_before_its_event_comes(ttl, expected):
    with published(ttl=ttl) as (publisher, gateway):
        publisher.store(0, block=0)
        eventually(lambda: gateway.metric("drover_kv_live"))
        body = {"model": "sim", "prompt": list(range(300, 365))}
        assert gateway.request(body, path=COMPLETIONS).status == 200
        assert held(gateway) == expected


def test_a_gap_empties_the_index_and_a_restart_renews_it():
    with published() as (publisher, gateway):
        publisher.store(0, block=0)
        eventually(lambda: gateway.metric("drover_kv_live"))
        publisher.store(2, block=2)
        eventually(lambda: gateway.metric("drover_kv_gaps_total", outcome="lost"))
        assert gateway.metric("drover_kv_live") == 0
        assert held(gateway) == [2]
        publisher.store(0, block=4)
        eventually(lambda: gateway.metric("drover_kv_live"))
        assert gateway.metric("drover_kv_gaps_total", outcome="restart") == 1
        assert held(gateway) == [4]


def test_a_gap_is_filled_by_replay():
    with published(replay=True) as (publisher, gateway):
        publisher.replay(wanted=0, batches=[(0, 0)])
        publisher.store(2, block=2)
        publisher.replay(wanted=1, batches=[(1, 1), (2, 2), (3, 3)])
        publisher.store(3, block=3)
        publisher.store(4, block=4)
        eventually(lambda: gateway.metric("drover_kv_blocks") == 5)
        assert held(gateway) == [0, 1, 2, 3, 4]
        assert gateway.metric("drover_kv_events_total") == 5
        assert gateway.metric("drover_kv_gaps_total", outcome="replayed") == 1
        assert gateway.metric("drover_kv_gaps_total") == 1


def test_a_replay_that_never_answers_is_given_up():
    with published(replay=True) as (publisher, gateway):
        publisher.store(0, block=1)
        eventually(lambda: gateway.metric("drover_kv_live"))
        assert held(gateway) == [1]


def test_bad_messages_are_counted_and_do_no_lasting_harm():
    with published() as (publisher, gateway):
        topic, _, payload = publisher.frames(0, 0)
        unreadable = [b"", b"\xc1", b"\xdd\xff\xff\xff\xff", b"\x91" * 9999, payload[:-1]]
        bad = [[topic], [topic, b"1", payload], [topic] * 20]
        bad += [[topic, n.to_bytes(8), junk] for n, junk in enumerate(unreadable)]
        for frames in bad:
            publisher.events.send_multipart(frames)
        publisher.store(len(unreadable), block=1)
        eventually(lambda: gateway.metric("drover_kv_blocks"))
        assert gateway.metric("drover_kv_messages_dropped_total", reason="malformed") == len(bad)
        assert gateway.metric("drover_kv_live") == 0

        publisher.events.send_multipart([topic, bytes(8), bytes(9 << 20)])  # Ends the connection.
        publisher.await_subscriber()
        publisher.store(0, block=3)
        eventually(lambda: gateway.metric("drover_kv_live"))
        assert held(gateway) == [3]
