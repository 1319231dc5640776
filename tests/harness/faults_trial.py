"""Plays a scenario in some weather, and judges it by an undisturbed run."""

import collections
import http.client
import shutil
import time
import traceback
from dataclasses import dataclass, field

from harness import waiting
from harness.faults_state import difference
from harness.faults_weather import Weather

QUIET = 6  # Seconds without a write. Drover's slowest regular retry comes every 5.
PATIENCE = 180


@dataclass
class Outcome:
    scenario: str
    replay: str
    failure: str = ""
    writes: int = 0
    injected: collections.Counter = field(default_factory=collections.Counter)
    state: list = field(default_factory=list)
    made: dict = field(default_factory=dict)


def _settle(world, expected, patience):
    """The state, once writes have ceased and it is as expected, or with no expectation stays."""
    deadline, last = time.monotonic() + patience, None
    while True:
        quiet = world.await_quiet(QUIET if last is None else 2, deadline)
        assert not world.crash, world.crash
        assert quiet, "writes do not cease:\n" + "\n".join(world.door.trace[-5:])
        before = world.door.last_write
        try:
            state = world.state()
        except (OSError, http.client.HTTPException) as error:
            # An engine ends before its pod goes, and Kubernetes may be slow to collect that.
            assert time.monotonic() + 2 < deadline, f"an engine does not answer: {error}"
            last = []
            continue
        if world.door.last_write != before:
            last = None
            continue
        # Kubernetes keeps a deleted claim for as long as a pod that has ended names it.
        ending = [it.split()[0] for it in state if ".deletionTimestamp" in it]
        ending = [name for name in ending if not name.startswith("persistentvolumeclaims/")]
        if state == (expected or last) and not ending:
            return state
        differs = difference(expected or last or [], state) or f"{ending} do not go"
        assert time.monotonic() + 2 < deadline, f"the end state differs:\n{differs[:6000]}"
        last = state


class Trials:
    """Its methods may run on many threads. A trial that fails leaves its logs in `folder`."""

    def __init__(self, cluster, proxy, folder):
        self.cluster, self.proxy, self.folder = cluster, proxy, folder

    def undisturbed(self, scenario):
        return self.run(scenario, Weather(), None)

    def run(self, scenario, weather, reference, patience=PATIENCE):
        name = scenario.__name__.lower()
        replay = f"./dev bench faults --scenarios {name} {weather.replay}"
        outcome = Outcome(name, replay, injected=weather.injected)
        waiting.patience.set(PATIENCE)
        world = scenario(self.cluster, self.proxy, weather, self.folder)
        try:
            with world:
                world.play()
                weather.calm()
                world.door.note("CALM")
                outcome.state = _settle(world, reference and reference.state, patience)
                outcome.writes, outcome.made = weather.writes, world.made()
                if reference and not world.hurried:
                    more = {k: n for k, n in outcome.made.items() if n > reference.made[k]}
                    assert not more, f"it made {more}, and the undisturbed run {reference.made}"
                world.clear()
        except Exception as error:
            trace = world.door.trace if world.door else []
            steps = [line for line in trace if " STEP " in line or " CALM" in line]
            cause = error if isinstance(error, AssertionError) else traceback.format_exc()
            outcome.failure = (
                f"{name} failed after {''.join(steps[-1:])}: {world.crash or cause}\n"
                f"Its writes, faults and log are in {world.logs}\nReplay it with: {replay}"
            )
        else:
            shutil.rmtree(world.logs)
        return outcome
