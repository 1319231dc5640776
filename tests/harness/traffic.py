"""Steady traffic in the background, for tests that no request is lost."""

import itertools
import json
import threading

from harness.gateway import chat
from harness.picker import PickerClient
from harness.waiting import eventually


class Traffic:
    """Clients that stream answers over kept-alive connections, and never retry. Leaving the `with`
    block checks that every answer came whole."""

    def __init__(self, client, model, clients=4, max_tokens=20):
        self.client = client
        self.model = model
        self.max_tokens = max_tokens
        self.failures = []
        self.answered = 0
        self._numbers = itertools.count()
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._run) for _ in range(clients)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        assert not self.failures, self.failures[:5]

    def wait_for_more(self, count=8):
        goal = self.answered + count
        eventually(lambda: self.failures or self.answered >= goal)
        assert not self.failures, self.failures[:5]

    def _run(self):
        connection = self.client.connection()
        while not self._stop.is_set() and len(self.failures) < 20:
            text = f"question {next(self._numbers)}"
            body = chat(text, self.model, stream=True, max_tokens=self.max_tokens)
            try:
                answer = self.client.request(body, connection=connection)
                assert answer.body.endswith(b"data: [DONE]\n\n"), answer
                self.answered += 1
            except Exception as error:
                self.failures.append(error)
                connection.close()
        connection.close()


class PickerTraffic(Traffic):
    """Calls a pool's pickers as a proxy would. Slices may not hold the loopback addresses of these
    pods, so it reads what they would be made from: the routers' Leases."""

    def __init__(self, release, authority, model):
        super().__init__(None, model, clients=1)
        self._leases, self._authority = release.of("leases"), authority

    def _addresses(self):
        leases = self._leases.list(labelSelector="drover.dev/router")
        reports = (json.loads(it["metadata"]["annotations"]["drover.dev/router"]) for it in leases)
        return [report["picker"] for report in reports if report.get("picker")]

    def _run(self):
        while not self._stop.wait(0.1) and len(self.failures) < 20:
            try:
                addresses = self._addresses()
                assert addresses, "no router offers a picker"
                for address in addresses:
                    client = PickerClient(address, self._authority)
                    with client.channel:
                        assert client.pick(chat(model=self.model)).destination
                    self.answered += 1
            except Exception as error:
                self.failures.append(error)
