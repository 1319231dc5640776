"""`drover explain`, on a cluster in which things are really broken."""

import json

import pytest
from harness.capacity_kinds import gpu_flavor, node_pool
from harness.evaluation import Lab, evaluator
from harness.models import flavor, open_model, playground, sim_runtime
from harness.models_team import Team, controller, new_home
from harness.stores import Store
from harness.tenant import Tenant
from harness.views import add_adapter, await_explanation, chain_of, drover, flags_for
from harness.waiting import eventually

CRASH = r"""printf 'starting with %s\n\033[2Jno such layer\n' "$LICENCE_KEY"; exit 3"""
DOWN_TO_THE_NODE = ["Playground", "Service", "Deployment", "Pod", "Node"]


@pytest.fixture(scope="class")
def lab(bare_cluster):
    """Everything is broken at once, so that the tests share the wait."""
    parts = "gateway,adapters,models,actuation,evaluation"
    with (
        evaluator(bare_cluster, components=parts, **new_home(bare_cluster)) as router,
        Store() as hub,
        Lab(bare_cluster, router) as lab,
    ):
        lab.node(1, owner=lab.name)
        lab.runtime()
        lab.declare(
            sim_runtime("crashing", command=["sh", "-c", CRASH]),
            sim_runtime("missing", command=["no-such-engine"]),
            open_model("qwen"),
            open_model("big", flavor("two", 2, owner=lab.name)),
            open_model("remote", source={"modelHub": {"modelID": "org/absent"}}),
        )
        key = [{"name": "LICENCE_KEY", "value": "hush-hush"}]
        lab.create(
            playground("chat", "qwen", annotations={"drover.dev/served-name": "Org/Chat-8B"}),
            playground("crash", "qwen", config={"backendName": "crashing", "envs": key}),
            playground("nothing", "qwen", config={"backendName": "missing"}),
            playground("orphan", "gone"),
            playground("greedy", "big"),
            playground(
                "fetch", "remote", config={"envs": [{"name": "HF_ENDPOINT", "value": hub.url}]}
            ),
        )
        lab.add("napper", gpus=0, sleep="true")
        lab.scripted("exam")
        yield lab


class TestWithEveryController:
    def test_one_that_serves_by_each_of_its_names(self, lab):
        told = await_explanation(lab, "chat", None)
        assert (told["state"], chain_of(told)) == ("Serving", DOWN_TO_THE_NODE)
        pod = told["chain"][3]["name"]
        for name in ("Org/Chat-8B", "pool/chat", "isvc/chat", "openmodel/qwen", pod):
            assert await_explanation(lab, name, None)["ok"]
        done = drover("explain", f"{lab.name}::chat", "--dir", lab.cluster.dir)
        assert done.stdout.startswith("playground/chat is serving.\n") and not done.stderr

    def test_a_crash_loop_comes_with_the_end_of_its_log(self, lab):
        def look():
            done = drover("explain", "crash", *flags_for(lab))
            assert "no such layer" in done.stdout
            return done

        done = eventually(look)
        assert done.returncode == 1 and "EngineCrashing" in done.stderr
        assert "exited with code 3" in done.stdout and "starting with" in done.stdout
        assert "hush-hush" not in done.stdout and "\033" not in done.stdout
        assert f"kubectl -n {lab.name} logs crash-" in done.stdout

    @pytest.mark.parametrize(
        ("name", "reason", "end", "saying"),
        [
            ("nothing", "CannotStart", "Node", "no-such-engine"),
            ("orphan", "ModelNotFound", "OpenModel", "gone"),
            ("greedy", "NoFreeGPU", "Pod", "Insufficient nvidia.com/gpu"),
            ("fetch", "TokenRequired", "Node", "org/absent"),
        ],
    )
    def test_one_that_cannot_start(self, lab, name, reason, end, saying):
        told = await_explanation(lab, name, reason)
        assert (told["state"], chain_of(told)[-1]) == ("Failing", end)
        assert saying in told["message"]

    def test_a_sleeper_wakes_and_sleeps(self, lab):
        assert await_explanation(lab, "napper", "AtZero")["ok"]
        lab.answer("napper")
        awake = await_explanation(lab, "napper", None)
        assert chain_of(awake)[-3:] == ["Pod", "Pod", "Node"]
        lab.rest("napper")
        asleep = await_explanation(lab, "napper", "Asleep")
        assert asleep["ok"] and asleep["chain"][-2]["name"] == awake["chain"][-2]["name"]

    def test_an_adapters_remedy_mends_it(self, lab):
        lab.declare(sim_runtime("vllm"), open_model("base"))  # The engine that it plays.
        lab.create(playground("base", "base", config={"backendName": "vllm"}))
        add_adapter(lab, "poems", "base")
        remedy = await_explanation(lab, "poems", "LoraNotEnabled")["remedy"]
        lab.cluster.kubectl(*remedy.split("`")[1].split()[1:])
        assert chain_of(await_explanation(lab, "poems", None)) == ["ModelAdapter", "Pod", "Node"]

    def test_an_evaluation(self, lab):
        assert await_explanation(lab, "exam", "Running")["ok"]
        lab.finish("exam", "fail")
        assert "told to fail" in await_explanation(lab, "exam", "EvaluationFailed")["message"]

    def test_a_quota(self, lab):
        tenant = lab.enter(Team(lab.cluster, lab.router))
        tenant.forbid_pods()
        tenant.create(playground("chat", "qwen"))
        told = await_explanation(tenant, "chat", "QuotaExceeded")
        assert chain_of(told)[-1] == "Deployment" and "no-pods" in told["message"]

    def test_an_unknown_name_gets_near_ones(self, lab):
        done = drover("explain", "chta", *flags_for(lab))
        assert (done.returncode, done.stdout) == (1, "") and "did you mean chat?" in done.stderr
        done = drover("explain", "greedy", "--dir", lab.cluster.dir)
        assert f"not in the namespace default, but in {lab.name}" in done.stderr
        assert (
            "greedy is not serving"
            in drover("explain", "greedy", "-A", "--dir", lab.cluster.dir).stderr
        )

    def test_the_rights_of_one_namespace_are_enough(self, lab):
        await_explanation(lab, "crash", "EngineCrashing")
        rights = (("", "pods", "list"), ("inference.llmaz.io", "playgrounds", "list"))
        who = ("--kubeconfig", Tenant(lab.cluster, lab.name).account(*rights))
        eventually(lambda: drover("explain", "chat", *who).returncode == 0)
        told = json.loads(drover("explain", "crash", *who, "-o", "json").stdout)
        assert told["reason"] == "EngineCrashing"
        assert {"nodes", "events"} <= {gap["resource"] for gap in told["gaps"]}
        assert "you may not list" in drover("explain", "chat", "-A", *who).stderr


def test_no_controller_and_then_no_router(bare_cluster):
    with Team(bare_cluster) as team:
        team.create(sim_runtime(), open_model("qwen"), playground("chat", "qwen"))
        assert "models" in await_explanation(team, "chat", "NoController")["message"]
        with controller(bare_cluster, components="models", home=team.name):
            assert chain_of(await_explanation(team, "chat", "NoRouter"))[-1] == "Router"
        with controller(bare_cluster, components="gateway", home=team.name):
            assert "edits will have no effect" in await_explanation(team, "chat", None)["notes"][0]


def test_an_image_that_cannot_be_pulled(bare_cluster):
    """This cluster pulls no images, so the status is written as a kubelet would write it."""
    with Team(bare_cluster) as team:
        tenant = Tenant(bare_cluster, team.name)
        tenant.pool("own", ["127.0.0.1:8000"])
        await_explanation(team, "own", "NoPods")
        team.of("nodes").create({"metadata": {"name": team.name}})
        team.defer(team.of("nodes").delete, team.name)
        spec = {"nodeName": team.name, "containers": [{"name": "engine", "image": "typo"}]}
        team.of("pods").create({"metadata": {"name": "p", "labels": {"app": "own"}}, "spec": spec})
        await_explanation(team, "own", "NodeNotReady")

        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        team.of("nodes").patch(f"{team.name}/status", status=ready)
        waiting = {"reason": "ImagePullBackOff", "message": "manifest unknown"}
        engine = {"name": "engine", "image": "typo", "state": {"waiting": waiting}}
        team.of("pods").patch("p/status", status={"containerStatuses": [engine]})
        assert "manifest unknown" in await_explanation(team, "own", "ImagePullFailed")["message"]


def test_machines_that_are_slow_and_sold_out(fleet):
    fleet.faults({"instanceType": "h100.x1", "soldOut": True}, {"neverRegisters": True})
    fleet.add(
        sim_runtime(), open_model("m", gpu_flavor("h100")), open_model("n", gpu_flavor("a10"))
    )
    fleet.add(playground("best", "m"), playground("slow", "n"))
    fleet.start(models=True)
    await_explanation(fleet, "best", "NoNodePool")
    fleet.add(node_pool())
    assert "h100.x1" in await_explanation(fleet, "best", "SoldOut")["message"]
    told = await_explanation(fleet, "slow", "Booting")
    assert (told["state"], chain_of(told)[-2:]) == ("Starting", ["Pod", "NodeClaim"])
    row = next(r for r in drover("status", *flags_for(fleet)).stdout.split("\n") if "a10.x1" in r)
    assert row.split()[:5] == [told["chain"][-1]["name"], "starting", "a10.x1", "a", "1.006/h"]
    fleet.faults()
    assert chain_of(await_explanation(fleet, "slow", None))[-2:] == ["Node", "NodeClaim"]
