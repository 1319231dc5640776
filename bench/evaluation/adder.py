"""A simulated model that adds numbers, gets some sums wrong, and can be made to stall."""

import collections
import contextlib
import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

WRONG_EVERY = 4


def sums(count: int) -> str:
    """A dataset, as JSON lines."""
    rows = ({"prompt": f"{n}+1=", "answer": str(n + 1)} for n in range(count))
    return "".join(json.dumps(row) + "\n" for row in rows)


def expected_score(count: int) -> float:
    return 1 - math.ceil(count / WRONG_EVERY) / count


def answer_to(prompt: str) -> str:
    number = int(prompt.partition("+")[0])
    return "?" if number % WRONG_EVERY == 0 else str(number + 1)


class Adder:
    """It gives `allowance` answers, and then holds every request until `go_on`."""

    def __init__(self, allowance: float = math.inf) -> None:
        self.asked = collections.Counter[str]()
        self.held = 0
        self._allowance = allowance
        self._changed = threading.Condition()
        adder = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["prompt"]
                texts = map(adder._complete, [given] if isinstance(given, str) else given)
                choices = [{"index": n, "text": text} for n, text in enumerate(texts)]
                body = json.dumps({"choices": choices}).encode()
                with contextlib.suppress(ConnectionError):
                    self.send_response(200)
                    self.send_header("Content-Type", "application/json")
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1/completions"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.go_on()
        self._server.shutdown()
        self._server.server_close()

    def _complete(self, prompt: str) -> str:
        if "+" not in prompt:  # The driver's greeting.
            return "Hello"
        with self._changed:
            self.asked[prompt] += 1
            self.held += 1
            self._changed.wait_for(lambda: self._allowance > 0)
            self.held -= 1
            self._allowance -= 1
        return answer_to(prompt)

    def go_on(self) -> None:
        with self._changed:
            self._allowance = math.inf
            self._changed.notify_all()

    @property
    def repeats(self) -> int:
        with self._changed:
            return self.asked.total() - len(self.asked)
