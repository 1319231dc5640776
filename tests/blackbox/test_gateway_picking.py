"""Which endpoint gets a request."""

import contextlib
import json

import pytest
from harness.gateway import Client, chat, route
from harness.scripted import OK, Scripted
from harness.sim import Sim
from harness.waiting import eventually


@pytest.fixture
def sim():
    with Sim(endpoints=4) as started:
        yield started


@pytest.fixture
def gateway(sim):
    with route(sim.endpoints, "--threads", 2) as started:
        yield started


def test_conversations_spread_out_and_each_stays_with_its_cache(gateway, sim):
    histories = [[] for _ in range(16)]
    homes = [set() for _ in histories]
    for turn in range(4):
        for user in reversed(range(16)) if turn % 2 else range(16):
            histories[user].append({"role": "user", "content": f"user {user} turn {turn} " * 100})
            answer = gateway.request({"model": "sim", "messages": histories[user]})
            histories[user].append(answer.json["choices"][0]["message"])
            homes[user].add(answer.served_by)
            assert (answer.json["usage"]["prompt_tokens_details"]["cached_tokens"] > 0) == (
                turn > 0
            )
    assert all(len(home) == 1 for home in homes)
    assert len(set.union(*homes)) > 1


def test_replicas_that_share_nothing_keep_a_conversation_together(sim):
    orders = [sim.endpoints, sim.endpoints[::-1], sorted(sim.endpoints, key=hash)]
    with contextlib.ExitStack() as stack:
        replicas = [stack.enter_context(route(order)) for order in orders]
        used = set()
        for user in range(40):
            messages = [{"role": "system", "content": "Be brief."}]
            homes = set()
            for turn in range(3):
                messages.append({"role": "user", "content": f"user {user} " * (user + turn + 20)})
                answer = replicas[(user + turn) % 3].request({"model": "sim", "messages": messages})
                messages.append(answer.json["choices"][0]["message"])
                homes.add(answer.served_by)
            assert len(homes) == 1, user
            used |= homes
        assert len(used) > 2


def test_any_spelling_finds_the_same_endpoint(gateway):
    text = 'été "quoted" / 😀\n' * 100
    spellings = [
        json.dumps(chat(text)),
        json.dumps(chat(text), ensure_ascii=False, indent=2, sort_keys=True),
        json.dumps(chat(text, metadata={"model": "other"}, seed=2**63 - 1)).replace("/", "\\/"),
        json.dumps(
            chat([{"type": "text", "text": text[:77]}, {"type": "text", "text": text[77:]}])
        ),
    ]
    assert len({gateway.request(body.encode()).served_by for body in spellings}) == 1


def test_token_id_prompts_have_a_prefix_too(gateway):
    bodies = [{"model": "sim", "prompt": [*range(500), last]} for last in range(4)]
    assert len({gateway.request(body, "/v1/completions").served_by for body in bodies}) == 1


@pytest.mark.parametrize(
    ("shared", "most"), [("", 11), ("one system prompt " * 2000, 14)], ids=["new", "shared"]
)
def test_a_burst_spreads_out(gateway, sim, shared, most):
    for index in range(4):
        sim.fault(index, action="hang")
    connections = [gateway.send(chat(f"{shared}{number:03}")) for number in range(40)]
    eventually(lambda: gateway.metric("drover_endpoint_in_flight") == 40)
    counts = [gateway.metric("drover_endpoint_in_flight", endpoint=each) for each in sim.endpoints]
    assert max(counts) <= most
    for connection in connections:
        connection.close()


def test_load_that_others_send_is_seen_and_avoided():
    with (
        Sim("--decode-time", "1h", "--max-batch", 2, endpoints=2) as sim,
        route(sim.endpoints) as gateway,
    ):
        busy, free = sim.endpoints
        others = [Client(f"http://{busy}").send(chat()) for _ in range(6)]
        eventually(lambda: gateway.metric("drover_endpoint_waiting", endpoint=busy) == 4)
        assert {gateway.request(chat(str(n), max_tokens=1)).served_by for n in range(6)} == {free}
        for connection in others:
            connection.close()


@pytest.mark.parametrize(
    "page",
    [
        'vllm:num_requests_waiting{engine="0"} 9.0\n',
        'sglang:num_queue_reqs{tp_rank="0"} 9.0\n',
        "llamacpp:requests_deferred 9\n",
    ],
)
def test_each_engines_metrics_steer_and_stale_ones_do_not(page):
    with contextlib.ExitStack() as stack:
        busy = stack.enter_context(Scripted(OK, metrics=page))
        plain = stack.enter_context(Scripted(OK))
        gateway = stack.enter_context(route([busy.address, plain.address]))
        eventually(lambda: gateway.metric("drover_endpoint_waiting") == 9)
        for number in range(6):
            gateway.request(chat(str(number)))
        assert (busy.posts, plain.posts) == (0, 6)

        busy.metrics = None
        eventually(lambda: gateway.metric("drover_endpoint_waiting") == 0)
        for number in range(6):
            gateway.request(chat(f"later {number}"))
        assert (busy.posts, plain.posts) == (3, 9)


def test_an_adapter_goes_only_where_it_is_loaded(gateway, sim):
    holder = Client(f"http://{sim.endpoints[2]}")
    assert (
        holder.request({"lora_name": "tuned", "lora_path": "/a"}, "/v1/load_lora_adapter").status
        == 200
    )
    eventually(lambda: gateway.models() == ["sim", "tuned"])
    assert {gateway.request(chat(str(n), "tuned")).served_by for n in range(4)} == {
        sim.endpoints[2]
    }
    assert b'"/a"' not in gateway.request(path="/v1/models").body

    holder.request({"lora_name": "tuned"}, "/v1/unload_lora_adapter")
    eventually(lambda: gateway.models() == ["sim"])
    assert gateway.request(chat(model="tuned")).refusal == (404, "model_not_found")


def test_in_a_crowd_of_engines_the_idle_are_read_in_turns_until_there_is_a_request():
    with Sim(endpoints=130) as sim, route(sim.endpoints) as gateway:

        def pages_beyond_listings():
            paths = sim.stats(129)["paths"]
            return paths.get("/metrics", 0) - paths.get("/v1/models", 0)

        eventually(lambda: sim.stats(129)["paths"].get("/metrics", 0) >= 3)
        assert pages_beyond_listings() <= 2
        assert gateway.request(chat()).status == 200
        eventually(lambda: pages_beyond_listings() > 2)
