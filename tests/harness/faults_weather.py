"""What goes wrong between Drover and the API server, and when."""

import collections
import random

_ANY = ("429", "429 retry-after", "500", "reset", "cut reply", "slow request")
_WRITE = (*_ANY, "409", "409", "lost reply", "lost reply", "500 after landing", "slow reply")
_LIST = (*_ANY, "410", "slow reply")
_WATCH = ("410", "429", "500", "reset", "slow request")
_EVENT = ("late event", "late event", "late event", "cut watch", "410 in watch")
_BY_VERB = {"get": _ANY, "list": _LIST, "watch": _WATCH}
_DELAYS = (0.05, 0.2, 0.5, 1, 2.5)  # Drover waits 2 s for a cache to show its own write.
# Drover's pauses double with each failure, so these bound how long a trial takes.
_MOST_PER_STEP = 3
_MOST_BROKEN_WATCHES = 3


def _is_work(request):
    return request.is_write and request.resource not in ("leases", "events")


class Weather:
    """Calm. It counts the writes that land, apart from Leases and Events, and kills Drover after
    those whose numbers are in `kills`, before the reply is sent."""

    def __init__(self, *kills):
        self.kills = set(kills)
        self.writes = 0
        self.injected = collections.Counter()
        self.replay = f"--kill-after {kills[0]}" if kills else "--seeds 0 --no-sweep"

    def kills_after(self, request, code):
        if code >= 300 or not _is_work(request):
            return False
        self.writes += 1
        if self.writes in self.kills:
            self.injected["kill"] += 1
        return self.writes in self.kills

    def for_request(self, request):
        """A fault or None, and for how long if it is a delay."""
        return None, 0

    def for_event(self, request):
        return None, 0

    def begin_step(self):
        """Whether another replica seizes the leader's Leases for a moment."""
        return False

    def hurries(self):
        """Whether the user goes on without waiting, where a scenario allows that."""
        return False

    def calm(self):
        self.kills = set()


class Storm(Weather):
    """Each verb and kind has a random stream of its own, so a seed strikes the same requests
    however they interleave. `writes` is how many an undisturbed run makes."""

    def __init__(self, seed, writes):
        self.seed = seed
        self._streams = {}
        self._struck = collections.Counter()
        self._broken = collections.Counter()
        chance = self._stream("storm")
        super().__init__(*chance.sample(range(1, writes + 1), chance.choice((0, 0, 1, 2))))
        self.replay = f"--seed {seed}"
        self._share = chance.choice((0.1, 0.2, 0.35))
        self._haste = chance.choice((0, 0, 0.7))

    def _stream(self, name):
        if name not in self._streams:
            self._streams[name] = random.Random(f"{self.seed} {name}")
        return self._streams[name]

    def _draw(self, name, request, faults, share):
        chance = self._stream(f"{name} {request.kind}")
        roll, fault, delay = chance.random(), chance.choice(faults), chance.choice(_DELAYS)
        breaks = request.verb in ("list", "watch") and not fault.startswith(("slow", "late"))
        if (
            roll >= share
            or self._struck[name, request.kind] >= _MOST_PER_STEP
            or (breaks and self._broken[request.kind] >= _MOST_BROKEN_WATCHES)
            or (request.part == "log" and "410" in fault)
        ):
            return None, 0
        self._struck[name, request.kind] += 1
        self._broken[request.kind] += breaks
        self.injected[fault] += 1
        return fault, delay

    def for_request(self, request):
        share = self._share if request.is_write or request.verb == "get" else self._share / 3
        return self._draw(request.verb, request, _BY_VERB.get(request.verb, _WRITE), share)

    def for_event(self, request):
        return self._draw("event", request, _EVENT, self._share / 2)

    def begin_step(self):
        self._struck = collections.Counter()
        seizes = self._stream("steps").random() < self._share / 2
        self.injected["lost Lease"] += seizes
        return seizes

    def hurries(self):
        return self._stream("haste").random() < self._haste

    def calm(self):
        super().calm()
        self._share = self._haste = 0
