"""A headless Chromium, driven over the DevTools protocol on a pair of pipes.

with Browser(folder) as page:
    page.open(url)
    page.press("Tab", "Enter")
    page.until("document.title")   # Any JavaScript.
"""

import fcntl
import json
import os
import select
import shutil
import subprocess

from harness.waiting import eventually

TIMEOUT = 120
NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = os.environ.get("DROVER_CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
QUIET = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--disable-dev-shm-usage",
]
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, " ": 32, "ArrowLeft": 37, "ArrowDown": 40}


def _high_pipe():
    """Its ends are clear of descriptors 3 and 4, which Chromium is to get them as."""
    ends = os.pipe()
    moved = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in ends]
    for end in ends:
        os.close(end)
    return moved


class Browser:
    def __init__(self, folder):
        self.folder = folder
        self.complaints = []  # Errors and warnings of the page's console.
        self.requests = []  # URLs.
        self._session = None
        self._calls = 0
        self._unread = b""

    def __enter__(self):
        (its_input, self._commands), (self._replies, its_output) = _high_pipe(), _high_pipe()

        def connect():
            os.dup2(its_input, 3)
            os.dup2(its_output, 4)

        flags = [*QUIET, ONLY_LOOPBACK, f"--user-data-dir={self.folder}", "--remote-debugging-pipe"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        self.process = subprocess.Popen(
            [CHROMIUM, *flags], close_fds=False, preexec_fn=connect, stderr=subprocess.DEVNULL
        )
        os.close(its_input)
        os.close(its_output)
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        attached = self.call("Target.attachToTarget", targetId=target, flatten=True)
        self._session = attached["sessionId"]
        for domain in ("Runtime", "Log", "Network", "Page"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(1440, 900)
        return self

    def __exit__(self, *_):
        os.close(self._commands)  # Which tells it to quit.
        try:
            self.process.wait(TIMEOUT)
        finally:
            self.process.kill()
            os.close(self._replies)

    def call(self, method, **params):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params}
        message |= {"sessionId": self._session} if self._session else {}
        os.write(self._commands, json.dumps(message).encode() + b"\0")
        while (reply := self._read()).get("id") != self._calls:
            self._note(reply.get("method"), reply.get("params"))
        assert "error" not in reply, reply
        return reply["result"]

    def _read(self):
        while b"\0" not in self._unread:
            readable, _, _ = select.select([self._replies], [], [], TIMEOUT)
            if not readable or not (piece := os.read(self._replies, 1 << 20)):
                raise RuntimeError("Chromium does not answer")
            self._unread += piece
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def _note(self, event, params):
        if event == "Network.requestWillBeSent":
            self.requests.append(params["request"]["url"])
        elif event in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled"):
            self.complaints.append(json.dumps(params))
        elif event == "Log.entryAdded" and params["entry"]["level"] in ("warning", "error"):
            self.complaints.append(params["entry"]["text"])

    def open(self, url):
        self.call("Page.navigate", url=url)
        self.until("location.protocol === 'http:' && document.readyState === 'complete'")

    def run(self, script):
        done = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in done, done
        return done["result"].get("value")

    def until(self, script):
        return eventually(lambda: self.run(script), what=script)

    def texts(self, selector):
        return self.run(f"[...document.querySelectorAll({selector!r})].map((e) => e.textContent)")

    def await_text(self, selector, *words):
        def look():
            found = "\n".join(self.texts(selector))
            assert all(each in found for each in words), found
            return found

        return eventually(look, what=f"{selector} to say {words}")

    def press(self, *keys):
        for key in keys:
            named = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0)}
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **named)
            self.call("Input.dispatchKeyEvent", type="keyUp", **named)

    def tab_to(self, selector):
        for _ in range(200):
            if self.run(f"document.activeElement.matches({selector!r})"):
                return
            self.press("Tab")
        raise AssertionError(f"Tab does not reach {selector}")

    def type(self, text):
        self.call("Input.insertText", text=text)

    def resize(self, width, height, scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
