"""Every controller, through a proxy that misbehaves, ends where an undisturbed run does.

The trials run side by side, and each test waits for its own. DROVER_SEED gives other seeds and
kills; `./dev bench faults` runs many more.
"""

import itertools
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.actuation import notes
from harness.capacity_kinds import idle_pod
from harness.faults_proxy import Proxy, Request
from harness.faults_scenarios import (
    HOSTING,
    SCENARIOS,
    Adapters,
    Capacity,
    Gate,
    Models,
    Pools,
    Queue,
)
from harness.faults_trial import QUIET, Trials
from harness.faults_weather import Storm, Weather
from harness.kueue import SimulatedKueue
from harness.waiting import eventually

from bench.faults.run import SCENARIOS as BENCHED

SEED = int(os.environ.get("DROVER_SEED", "1"))
SIDE_BY_SIDE = 10  # A trial mostly waits.
FAMILIES = {
    "seed": lambda writes: Storm(SEED, writes),
    "kill": lambda writes: Weather(random.Random(SEED).randint(writes // 4, writes // 2)),
}


class LeaksAChild(Pools):
    def play(self):
        super().play()
        self.put("services", {"metadata": {"name": "stray"}, "spec": {"clusterIP": "None"}})


class KeepsAFinalizer(Pools):
    def play(self):
        super().play()
        self.of("pool").patch("a", metadata={"finalizers": ["drover.dev/stray"]})


class NeverRests(Pools):
    """Something keeps editing an objective, so Drover keeps writing its status."""

    def play(self):
        def edit():
            for priority in itertools.count():
                if done.wait(0.5):
                    return
                self.of("objectives").patch("early", missing_ok=True, spec={"priority": priority})

        super().play()
        done = threading.Event()
        self.enter(ThreadPoolExecutor(1)).submit(edit)
        self.defer(done.set)


class LeavesWeightsLoaded(Adapters):
    def play(self):
        super().play()
        self.site.engines["b"].load("stray", "/stray")


class LosesAnEngine(Pools):
    def engines(self):
        raise ConnectionRefusedError


class BuysTwice(Capacity):
    def play(self):
        super().play()
        self.put("pods", idle_pod("extra", gpus=1))
        self.await_running("extra")
        self.of("pods").delete("extra")
        self.await_types("a10.x1", "t4.x1")


class LateGates(Weather):
    def for_event(self, request):
        return ("late event", 2.5) if request.resource == "qualitygates" else (None, 0)


class CarefulGate(Gate):
    """It does not act on a status that it has replaced."""

    def play(self):
        super().play()
        stale = [line for line in self.door.trace if "409 patch qualitygates" in line]
        assert not stale, stale


class LateDeletions(Weather):
    steps = 0

    def begin_step(self):
        self.steps += 1
        return False

    def for_event(self, request):
        is_late = self.steps == 3 and request.resource == "playgrounds"
        return ("late event", 2.5) if is_late else (None, 0)


class CarefulModels(Models):
    """A deleted Playground that is still cached gets no new children."""

    def play(self):
        super().play()
        made = [it for it in self.door.trace if "201 patch services.inference.llmaz.io falls" in it]
        assert len(made) == 1, made


class LateFallback(Weather):
    """The watch of Deployments stalls just as a replica falls back."""

    stalls = None

    def for_request(self, request):
        if self.stalls is None and b"drover.dev/setbacks" in request.body:
            self.stalls = 1
        return None, 0

    def for_event(self, request):
        if request.resource != "deployments" or not self.stalls:
            return None, 0
        self.stalls = 0
        return "late event", 8


class SteadyModels(Models):
    """A fallback is not undone from a cache that lags."""

    def play(self):
        super().play()
        assert self.weather.stalls == 0
        resized = [it for it in self.door.trace if "200 patch deployments.apps falls-a10" in it]
        assert len(resized) == 1, resized


class RefusedMarks(Weather):
    """The first two attempts to mark each pod fail."""

    def for_request(self, request):
        if HOSTING.encode() not in request.body or self.injected[request.name] == 2:
            return None, 0
        self.injected[request.name] += 1
        return "500", 0


class MarkingAdapters(Adapters):
    """A pod is marked before its first load."""

    def step(self, title):
        if title == "load on demand":
            assert all(HOSTING in notes(pod) for pod in self.all("pods"))
        super().step(title)


class LatePods(Weather):
    """The first pod is Ready before the cache shows it, and then its history comes slowly."""

    def for_event(self, request):
        if request.resource != "pods" or self.injected["late event"] == 4:
            return None, 0
        self.injected["late event"] += 1
        return "late event", 8 if self.injected["late event"] == 1 else 0.5


class SteadyQueue(Queue):
    """A pod that was seen to be Ready is not taken back by a cache that lags."""

    def await_bar(self, name):
        super().await_bar(name)
        eventually(lambda: self.weather.injected["late event"] == 4)

    def play(self):
        super().play()
        assert not [it for it in self.door.trace if "WaitForRecovery" in it]


class LateGarbage(Pools):
    """At the first look, a deleted pod is still listed and its engine has ended."""

    looks = 0

    def engines(self):
        self.looks += 1
        if self.looks == 1:
            raise ConnectionRefusedError
        return super().engines()


HARD_WEATHER = {
    LateGarbage: Weather,
    CarefulGate: LateGates,
    CarefulModels: LateDeletions,
    SteadyModels: LateFallback,
    MarkingAdapters: RefusedMarks,
    SteadyQueue: LatePods,
}
SABOTAGE = {
    LeaksAChild: "+ services/stray",
    KeepsAFinalizer: '+ pool/a .metadata.finalizers.0 = "drover.dev/stray"',
    NeverRests: "writes do not cease",
    LeavesWeightsLoaded: '+ engines .b.adapters.stray = "/stray"',
    LosesAnEngine: "an engine does not answer",
    BuysTwice: "it made {'nodes': 4}",
}


@pytest.fixture(scope="module")
def outcomes(bare_cluster, tmp_path_factory):
    """Futures, by a scenario and a family, or by a saboteur."""
    with (
        SimulatedKueue(bare_cluster),
        Proxy(bare_cluster) as proxy,
        ThreadPoolExecutor(SIDE_BY_SIDE) as pool,
    ):
        trials = Trials(bare_cluster, proxy, tmp_path_factory.mktemp("faults"))
        calm = {each: pool.submit(trials.undisturbed, each) for each in SCENARIOS.values()}

        def trial(scenario, model, weather_for, **options):
            reference = calm[model].result()
            assert not reference.failure, reference.failure
            return trials.run(scenario, weather_for(reference.writes), reference, **options)

        futures = {
            (name, family): pool.submit(trial, scenario, scenario, weather_for)
            for name, scenario in SCENARIOS.items()
            for family, weather_for in FAMILIES.items()
        }
        for each in SABOTAGE:
            patience = {} if each is BuysTwice else {"patience": 3 * QUIET}
            futures[each] = pool.submit(trial, each, each.__base__, lambda _: Weather(), **patience)
        for each, weather in HARD_WEATHER.items():
            futures[each] = pool.submit(trial, each, each.__base__, lambda _, made=weather: made())
        yield futures


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_it_ends_as_an_undisturbed_run_does(outcomes, scenario, family):
    outcome = outcomes[scenario, family].result()
    assert not outcome.failure, outcome.failure
    assert outcome.injected.total() > 0


@pytest.mark.parametrize("saboteur", SABOTAGE, ids=lambda each: each.__name__)
def test_the_oracle_notices(outcomes, saboteur):
    failure = outcomes[saboteur].result().failure
    assert SABOTAGE[saboteur] in failure and "Replay it with: ./dev bench faults" in failure


@pytest.mark.parametrize("scenario", HARD_WEATHER, ids=lambda each: each.__name__)
def test_it_keeps_its_course_in_this_weather(outcomes, scenario):
    failure = outcomes[scenario].result().failure
    assert not failure, failure


def test_a_seed_strikes_the_same_requests_however_they_interleave():
    def faults_of(seed, order):
        storm, faults = Storm(seed, 10), {path: [] for path in order}
        for path in order:
            faults[path].append(storm.for_request(Request("PATCH", path, {}, "", b"")))
        return faults

    paths = ["/api/v1/namespaces/a/pods/p", "/api/v1/namespaces/a/services/s"] * 50
    assert faults_of(1, paths) == faults_of(1, sorted(paths)) != faults_of(2, paths)


def test_the_benchmark_has_every_scenario():
    assert [*BENCHED] == [*SCENARIOS]
