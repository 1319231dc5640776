"""The simulator's KV events and rendering, read by clients that share no code with it."""

import msgpack
import pytest
import zmq
from harness.gateway import TIMEOUT, Client, chat
from harness.sim import Sim
from harness.waiting import eventually


@pytest.fixture
def context():
    made = zmq.Context()
    made.setsockopt(zmq.RCVTIMEO, TIMEOUT * 1000)
    yield made
    made.destroy(linger=0)


def complete(client, ids, **fields):
    answer = client.request({"prompt": ids, "max_tokens": 1, **fields}, path="/v1/completions")
    assert answer.status == 200, answer.body
    return answer.json


def test_events_follow_the_cache_and_can_be_replayed(context):
    flags = ["--kv-events-port", 0, "--kv-replay-port", 0, "--kv-replay-batches", 2]
    with Sim(*flags, "--block-size", 2, "--kv-blocks", 3) as sim:
        client = Client(f"http://{sim.endpoints[0]}")
        events = context.socket(zmq.SUB)
        events.subscribe("kv@")
        events.connect(sim.kv_events[0])
        eventually(lambda: sim.stats()["kv_subscribers"])
        heard = []

        def next_batch():
            heard.append(events.recv_multipart())
            topic, sequence, payload = heard[-1]
            assert topic.decode() == f"kv@{sim.endpoints[0]}@sim"
            assert int.from_bytes(sequence) == len(heard) - 1
            return msgpack.unpackb(payload)[1]

        complete(client, [1, 2, 3], cache_salt="s")
        [first] = next_batch()
        assert (first["token_ids"], first["extra_keys"]) == ([1, 2], [["s"]])
        complete(client, [1, 2, 3, 4, 5], cache_salt="s")
        [second] = next_batch()
        assert [second["parent_block_hash"]] == first["block_hashes"]
        complete(client, [7, 8, 9])
        removed, stored = next_batch()
        assert (removed["type"], stored["type"]) == ("BlockRemoved", "BlockStored")
        assert removed["block_hashes"] == second["block_hashes"]
        client.request(b"", path="/reset_prefix_cache")
        assert next_batch() == [{"type": "AllBlocksCleared"}]

        replay = context.socket(zmq.DEALER)
        replay.connect(sim.kv_replay[0])
        replay.send_multipart([b"", bytes(8)])
        replies = [replay.recv_multipart()[1:] for _ in range(3)]
        assert replies == [*heard[2:], [b"", b"\xff" * 8, b""]]


def test_rendering_gives_the_ids_of_tokenize_if_it_is_enabled():
    with Sim() as plain, Sim("--enable-scale-out") as sim:
        path = "/v1/chat/completions/render"
        assert Client(f"http://{plain.endpoints[0]}").request(chat(), path=path).status == 403
        client = Client(f"http://{sim.endpoints[0]}")
        ids = client.request(chat(), path="/tokenize").json["tokens"]
        assert client.request(chat(), path=path).json["token_ids"] == ids
        rendered = client.request({"prompt": [[1], [2]]}, path="/v1/completions/render").json
        assert [one["token_ids"] for one in rendered] == [[1], [2]]


def test_endpoints_may_differ_and_hand_prompts_over():
    with Sim("--prefill-rate", "0,1", "--kv-blocks", "100,200", endpoints=3) as sim:
        clients = [Client(f"http://{address}") for address in sim.endpoints]
        for client, blocks in zip(clients, [100, 200, 100], strict=True):
            assert f'num_gpu_blocks="{blocks}"' in client.request(path="/metrics").body.decode()
        ids = list(range(1000))
        prefilled = complete(clients[0], ids, kv_transfer_params={"do_remote_decode": True})
        # The slow one would need 1,000 s to compute the prompt itself.
        complete(clients[1], ids, kv_transfer_params=prefilled["kv_transfer_params"])
        with clients[1].send(chat("a" * 4000)).sock:
            eventually(lambda: sim.stats(1)["running"])
            assert sim.stats(1)["generated_tokens"] == 1
