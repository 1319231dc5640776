"""A real S3 server, seaweedfs, on loopback with authentication on."""

import hashlib
import hmac
import json
import re
import subprocess
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

from bench.processes import free_ports
from harness.waiting import eventually

# Name: what it may do. Its key's id is the name, and its secret is `secret_of(name)`.
USERS = {
    "admin": ["Admin", "Read", "Write", "List"],
    "reader": ["Read", "List"],
    "no-list": ["Read"],
}
PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def secret_of(user):
    return f"secret/of+{user}"


class Seaweed:
    """Has the bucket "models", in which anyone may read the objects under "public/".

    Starting can take 15 s, for which a new seaweedfs holds back its first volume.
    """

    def __init__(self, folder):
        self.folder = folder

    def __enter__(self):
        identities = [
            {
                "name": user,
                "credentials": [{"accessKey": user, "secretKey": secret_of(user)}],
                "actions": actions,
            }
            for user, actions in USERS.items()
        ]
        identities.append({"name": "anonymous", "actions": ["Read:models/public/*"]})
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))
        self.ports = ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
        self.address = f"127.0.0.1:{ports['s3.port']}"
        argv = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
        argv += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"]
        argv += ["-master.peers=none", "-master.volumeSizeLimitMB=1024", "-volume.max=100"]
        argv += ["-volume.minFreeSpace=0", "-filer.localSocket=f.sock", "-s3.localSocket=s.sock"]
        argv += [f"-{flag}={port}" for flag, port in ports.items()]
        (self.folder / "master.toml").write_text("[master.volume_growth]\ncopy_1 = 1\n")
        with (self.folder / "weed.log").open("w") as log:
            self.process = subprocess.Popen(argv, cwd=self.folder, stdout=log, stderr=log)
        with ExitStack() as on_failure:
            on_failure.push(self)
            eventually(lambda: self._succeeds("models"), timeout=120)
            self.put("models/ready", b"yes" * 1000)
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        for flag, port in self.ports.items():  # No flag moves these sockets.
            Path(f"/tmp/seaweedfs-{flag.split('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)

    def credentials(self, user="reader"):
        keys = {"aws_access_key_id": user, "aws_secret_access_key": secret_of(user)} if user else {}
        return keys | {"aws_endpoint_url": f"http://{self.address}"}

    def put(self, path, content):
        """`path` is BUCKET/KEY."""
        eventually(lambda: self._succeeds(path, content))

    def put_in_parts(self, path, parts):
        started, _ = self._call("POST", path, query="uploads=")
        upload = "uploadId=" + quote(re.search(rb"<UploadId>(.*?)<", started)[1], safe="")
        listed = ""
        for number, part in enumerate(parts, 1):
            etag = self._call("PUT", path, part, f"partNumber={number}&{upload}")[1]["ETag"]
            listed += f"<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>"
        ending = f"<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>"
        self._call("POST", path, ending.encode(), upload)

    def _succeeds(self, path, content=b""):
        if self.process.poll() is not None:
            raise RuntimeError((self.folder / "weed.log").read_text()[-2000:])
        try:
            return self._call("PUT", path, content)
        except OSError as error:
            raise AssertionError(error) from error

    def _call(self, method, path, body=b"", query=""):
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        digest = hashlib.sha256(body).hexdigest()
        signed = {"host": self.address, "x-amz-content-sha256": digest, "x-amz-date": stamp}
        names, lines = ";".join(signed), "".join(f"{k}:{v}\n" for k, v in signed.items())
        canonical = "\n".join([method, f"/{quote(path)}", query, lines, names, digest])
        scope = f"{stamp[:8]}/us-east-1/s3/aws4_request"
        text = (
            f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        )
        mac = f"AWS4{secret_of('admin')}".encode()
        for part in [*scope.split("/"), text]:
            mac = hmac.digest(mac, part.encode(), "sha256")
        signed["Authorization"] = (
            f"AWS4-HMAC-SHA256 Credential=admin/{scope},SignedHeaders={names},Signature={mac.hex()}"
        )
        signed["Content-Type"] = "application/octet-stream"
        url = f"http://{self.address}/{quote(path)}?{query}"
        request = urllib.request.Request(url, body, signed, method=method)
        with urllib.request.urlopen(request, timeout=60) as response:
            return response.read(), response.headers
