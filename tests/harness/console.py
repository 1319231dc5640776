"""The console's API, as its page uses it."""

import base64
import collections
import json

from harness.gateway import Client
from harness.waiting import eventually

ANY_PORT = ("--admin-listen", "127.0.0.1:0")
EXPLANATION = "X-Drover-Explanation"


def explanation_in(answer):
    return json.loads(base64.b64decode(answer.headers[EXPLANATION]))


class Console(Client):
    @staticmethod
    def of(drover):
        [line] = eventually(lambda: drover.logged("serving the console"))
        return Console(line["url"].replace("0.0.0.0", "127.0.0.1"))

    def get(self, path, headers=None):
        return self.request(path=path, headers=headers)

    def read(self, path):
        answer = self.get(path)
        assert answer.status == 200, answer.body
        return answer.json

    def chat(self, body, headers=None):
        return self.request(body, "/api/chat", headers)

    def routers(self):
        """The error of each, or None. From the first call on, the console counts traffic."""
        return [router.get("error") for router in self.read("/api/traffic")["routers"]]

    def totals(self):
        """By model, over all the samples."""
        totals = collections.defaultdict(collections.Counter)
        for sample in self.read("/api/traffic")["samples"]:
            for model, row in sample["models"].items():
                names = ("requests", "failed", "prompt", "cached")
                totals[model].update(dict(zip(names, row, strict=False)), timed=sum(row[4:]))
        return totals

    def await_totals(self, model, **counts):
        def look():
            seen = self.totals()[model]
            assert {name: seen[name] for name in counts} == counts
            return seen

        return eventually(look, what=f"the traffic of {model!r}")
