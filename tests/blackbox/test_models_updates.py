"""A rolling update loses no request."""

import contextlib

import pytest
from harness.gateway import chat
from harness.models import DEADLINE, flavor, open_model, playground, preset, sim_runtime
from harness.models_team import engine_of, gpus_of, name_of, runner_of
from harness.traffic import Traffic
from harness.waiting import eventually

RESTARTED_AT = "drover.dev/restarted-at"


def start(team, *flavors, replicas=1, **fields):
    """Its engines take a moment to start, so that a gap would show."""
    slow = preset("default", "--decode-time", "10ms", "--startup-time", "300ms")
    team.declare(sim_runtime("sim", slow), open_model("qwen", *flavors))
    team.create(playground("chat", "qwen", replicas=replicas, **fields))
    pods = team.await_serving("chat", replicas)
    team.ask("qwen")
    return pods


@contextlib.contextmanager
def losing_nothing(team):
    with Traffic(team.router, team.model("qwen"), clients=3) as traffic:
        traffic.wait_for_more(3)
        yield
        eventually(lambda: len(team.of("pods").list()) == len(team.pods("chat")))
        traffic.wait_for_more(3)


def await_replaced(team, old):
    names = set(map(name_of, old))
    return team.await_serving("chat", len(old), each=lambda pod: name_of(pod) not in names)


def test_a_change_of_the_runtime_replaces_the_pods_and_it_stays_available(team):
    old = start(team, replicas=2)
    watch = team.of("pl").watch()
    team.defer(watch.close)
    with losing_nothing(team):
        team.edit("sim", "br", version="v2")
        new = await_replaced(team, old)
    assert {runner_of(pod)["image"] for pod in new} == {"simulated:v2"}
    told = str([each["status"] for each in watch.versions])
    assert "PlaygroundInProgress" in told and "PlaygroundNotReady" not in told
    assert not team.of("events").list(fieldSelector="reason=FailedPreStopHook")


def test_the_old_engine_is_not_stopped_while_it_has_a_request(team):
    [old] = start(team)
    endless = chat(model=team.model("qwen"), stream=True, max_tokens=100_000)
    connection = team.router.send(endless)
    team.defer(connection.close)
    response = connection.getresponse()

    team.annotate("chat", {RESTARTED_AT: "noon"})
    [new] = await_replaced(team, [old])
    eventually(lambda: team.ask("qwen") == new["status"]["podIP"])

    def generated():
        """After SIGTERM the simulator would refuse the connection."""
        return engine_of(old).request(path="/sim/stats").json["generated_tokens"]

    longer_than_an_idle_drain = generated() + 150
    eventually(lambda: generated() > longer_than_an_idle_drain)
    assert response.readline().startswith(b"data: ")
    response.close()
    connection.close()
    team.await_gone("pods", name_of(old))


def test_with_no_spare_gpu_the_pods_are_replaced_in_place(team):
    team.node(1, gpu="h100")
    old = start(team, flavor("h100", 1, gpu="h100"), annotations={DEADLINE: "1s"})
    with losing_nothing(team):
        team.edit("chat", backendRuntimeConfig={"args": ["--seed", "2"]})
        old = await_replaced(team, old)

    # With room again, the next update starts the new pod first.
    spare = team.node(1, gpu="h100")
    team.annotate("chat", {RESTARTED_AT: "noon"})
    [new] = await_replaced(team, old)
    assert new["spec"]["nodeName"] == spare


def test_with_no_spare_gpu_an_update_neither_leaves_its_flavor_nor_stops_every_replica(team):
    team.node(2, gpu="h100")
    team.node(4, gpu="a10")
    flavors = flavor("h100", 1, gpu="h100"), flavor("a10", 2, gpu="a10")
    # Freed room is waited for three times as long, which outlasts the scheduler's 10 s back-off.
    old = start(team, *flavors, replicas=2, annotations={DEADLINE: "4s"})
    watch = team.of("deploy").watch()
    team.defer(watch.close)
    with losing_nothing(team):
        team.annotate("chat", {RESTARTED_AT: "noon"})
        new = await_replaced(team, old)
    assert [*map(gpus_of, new)] == [1, 1]
    assert all(
        each["status"].get("readyReplicas") for each in watch.versions if name_of(each) == "chat"
    )


@pytest.mark.interop  # Slow.
def test_a_change_of_resources_that_fits_nowhere_keeps_the_old_pods(team):
    team.node(1, gpu="h100")
    [old] = start(team, flavor("h100", 1, gpu="h100"), annotations={DEADLINE: "1s"})
    with losing_nothing(team):
        team.edit("qwen", "om", inferenceConfig={"flavors": [flavor("h100", 2, gpu="h100")]})
        team.await_trouble("chat", "NoCapacity")
        assert old["metadata"]["uid"] in team.uids("chat")
        team.node(2, gpu="h100")
        [new] = await_replaced(team, [old])
    assert gpus_of(new) == 2


@pytest.mark.interop  # Slow.
def test_a_change_that_no_longer_fits_its_flavor_moves_to_the_next(team):
    team.node(1, gpu="h100")
    team.node(2, gpu="a10")
    a10 = flavor("a10", 2, gpu="a10")
    old = start(team, flavor("h100", 1, gpu="h100"), a10, annotations={DEADLINE: "1s"})
    with losing_nothing(team):
        team.edit("qwen", "om", inferenceConfig={"flavors": [flavor("h100", 4, gpu="h100"), a10]})
        [new] = await_replaced(team, old)
    assert gpus_of(new) == 2
