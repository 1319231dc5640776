"""The API server over plain HTTPS, for tests that ask too often to start kubectl each time."""

import contextlib
import http.client
import json
import re
import socket
import ssl
import tempfile
import threading
import urllib.parse
from base64 import b64decode

TIMEOUT = 60
GROUPS = {
    "customresourcedefinitions": "apis/apiextensions.k8s.io/v1",
    "endpointslices": "apis/discovery.k8s.io/v1",
    "inferencepools": "apis/inference.networking.k8s.io/v1",
    "leases": "apis/coordination.k8s.io/v1",
    "modeladapters": "apis/model.aibrix.ai/v1alpha1",
}
WRITES = {"POST", "PUT", "PATCH", "APPLY"}  # The garbage collector deletes in its own time.


class Api:
    """The administrator's client. `Api(cluster).of("pods", "team").get("chat-0")`."""

    def __init__(self, cluster):
        config = json.loads(cluster.kubectl("config", "view", "--raw", "--flatten", "-o", "json"))
        server, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.host = urllib.parse.urlsplit(server["server"]).netloc
        authority = b64decode(server["certificate-authority-data"]).decode()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.tls.load_verify_locations(cadata=authority)
        with tempfile.NamedTemporaryFile() as pair:
            pair.write(b64decode(user["client-certificate-data"]))
            pair.write(b64decode(user["client-key-data"]))
            pair.flush()
            self.tls.load_cert_chain(pair.name)
        self._idle = []  # Each thread that is calling has a connection to itself.

    def connect(self):
        return http.client.HTTPSConnection(self.host, timeout=TIMEOUT, context=self.tls)

    def call(self, method, path, body=None):
        """The status and the body. A server that is down is an AssertionError."""
        kind = "merge-patch+json" if method == "PATCH" else "json"
        request = method, path, body and json.dumps(body), {"Content-Type": f"application/{kind}"}
        try:
            kept = self._idle.pop()
        except IndexError:
            kept = self.connect()
        try:
            try:
                kept.request(*request)
                response = kept.getresponse()
            except (ConnectionError, ssl.SSLEOFError):  # It was closed while idle.
                kept.close()
                kept.request(*request)
                response = kept.getresponse()
            answer = response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            kept.close()
            raise AssertionError(f"{method} {path}: {error!r}") from error
        self._idle.append(kept)
        return answer

    def of(self, resource, namespace=None):
        within = f"namespaces/{namespace}/" if namespace else ""
        return Collection(self, f"/{GROUPS.get(resource, 'api/v1')}/{within}{resource}")

    def writes(self, *resources, code=None):
        """How many writes the server has been asked for, even those that changed nothing."""
        page = self.call("GET", "/metrics")[1].decode()
        total = 0
        for text, count in re.findall(r"^apiserver_request_total\{(.*)\} (\S+)$", page, re.M):
            labels = dict(re.findall(r'(\w+)="([^"]*)"', text))
            is_write = labels["verb"] in WRITES and labels["resource"] in resources
            if is_write and code in (None, int(labels["code"])):
                total += int(float(count))
        return total


class Collection:
    """The objects of one kind. A refusal is an AssertionError, which `eventually` retries."""

    def __init__(self, api, path):
        self.api = api
        self.path = path

    def _call(self, method, tail="", body=None, tolerated=()):
        status, text = self.api.call(method, self.path + tail, body)
        if status in tolerated:
            return None
        assert status < 300, f"{method} {self.path}{tail}: {text.decode()}"
        return json.loads(text)

    def get(self, name):
        return self._call("GET", f"/{name}")

    def find(self, name):
        """None if there is none."""
        return self._call("GET", f"/{name}", tolerated=[404])

    def list(self, **query):
        return self._call("GET", f"?{urllib.parse.urlencode(query)}")["items"]

    def create(self, body, exist_ok=False):
        return self._call("POST", body=body, tolerated=[409] * exist_ok)

    def patch(self, name, missing_ok=False, **fields):
        """A merge patch, in which None removes a field. `name` may end in /status."""
        return self._call("PATCH", f"/{name}", fields, tolerated=[404] * missing_ok)

    def delete(self, name=None, **query):
        """Deletes one or all, and does not wait for finalizers."""
        return self._call("DELETE", f"/{name}" if name else f"?{urllib.parse.urlencode(query)}")

    def watch(self, **query):
        return Watch(self, query)


class Watch:
    """Gathers in `versions` every version that the objects have from now on."""

    def __init__(self, collection, query):
        self.versions = []
        self.present = set()
        self._connection = collection.api.connect()
        query = f"watch=true&resourceVersion=0&timeoutSeconds=3600&{urllib.parse.urlencode(query)}"
        self._connection.request("GET", f"{collection.path}?{query}")
        self._socket = self._connection.sock
        response = self._connection.getresponse()
        assert response.status == 200, response.read()
        self._socket.settimeout(None)
        self._reader = threading.Thread(target=self._read, args=(response,), daemon=True)
        self._reader.start()

    def _read(self, response):
        with contextlib.suppress(OSError, http.client.HTTPException, json.JSONDecodeError):
            for event in map(json.loads, response):
                if event["type"] == "ERROR":
                    return
                name = event["object"]["metadata"]["name"]
                self.versions.append(event["object"])
                (self.present.discard if event["type"] == "DELETED" else self.present.add)(name)

    def close(self):
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
        self._reader.join(TIMEOUT)
        self._connection.close()
