"""An OCI image of the package, glibc and certificate authorities. It has no shell."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path

from tools.package.archive import Entry, Tree, compress, tar, text_file

USER = 65532
HOME = "opt/drover"
MEDIA = "application/vnd.oci.image"
PLATFORM = {"architecture": "amd64", "os": "linux"}
GLIBC = [
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libdl.so.2",
    "libm.so.6",
    "libpthread.so.0",
    "libresolv.so.2",
    "librt.so.1",
    "libutil.so.1",
    # These two are opened when a name is looked up.
    "libnss_dns.so.2",
    "libnss_files.so.2",
]
SYSTEM_PACKAGES = ["ca-certificates", "sysroot_linux-64"]
# A requester runs nvidia-smi, which the node adds in /usr/bin or, on GKE, in /usr/local/nvidia.
VARIABLES = [
    f"PATH=/{HOME}/bin:/usr/local/nvidia/bin:/usr/local/bin:/usr/bin",
    "LD_LIBRARY_PATH=/usr/local/nvidia/lib64",
]


def system_tree(environment: Path) -> Tree:
    """From the conda environment that built the program, so it has the glibc that was linked to."""
    libraries = environment / "x86_64-conda-linux-gnu/sysroot/lib64"
    authorities = (environment / "ssl/cacert.pem").read_bytes()
    return {
        **{f"usr/lib64/{name}": Entry((libraries / name).read_bytes()) for name in GLIBC},
        "lib64": Entry(link="usr/lib64"),
        "usr/bin": Entry(),
        "tmp": Entry(mode=0o1777),
        "etc/ssl/certs/ca-certificates.crt": text_file(authorities),
        "etc/nsswitch.conf": text_file("passwd: files\ngroup: files\nhosts: files dns\n"),
        "etc/passwd": text_file(f"root:x:0:0::/tmp:\ndrover:x:{USER}:{USER}::/tmp:\n"),
        "etc/group": text_file(f"root:x:0:\ndrover:x:{USER}:\n"),
    }


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _blob_path(data: bytes) -> str:
    return f"blobs/{_digest(data).replace(':', '/')}"


def _descriptor(kind: str, data: bytes) -> dict[str, object]:
    return {"mediaType": f"{MEDIA}.{kind}", "digest": _digest(data), "size": len(data)}


def _json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def image_archive(drover: Tree, environment: Path, version: str, mtime: int) -> bytes:
    """The files of `drover` are under HOME."""
    plain = [tar(tree, mtime) for tree in (system_tree(environment), drover)]
    layers = [compress(layer) for layer in plain]
    created = datetime.fromtimestamp(mtime, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    config = _json(
        {
            **PLATFORM,
            "created": created,
            "config": {
                "User": f"{USER}:{USER}",
                "Env": VARIABLES,
                "Entrypoint": ["drover"],
                "WorkingDir": "/",
                "Labels": {
                    "org.opencontainers.image.title": "Drover",
                    "org.opencontainers.image.version": version,
                },
            },
            "rootfs": {"type": "layers", "diff_ids": [*map(_digest, plain)]},
            "history": [{"created": created, "comment": each} for each in ("system", "drover")],
        }
    )
    manifest = _json(
        {
            "schemaVersion": 2,
            "mediaType": f"{MEDIA}.manifest.v1+json",
            "config": _descriptor("config.v1+json", config),
            "layers": [_descriptor("layer.v1.tar+gzip", layer) for layer in layers],
        }
    )
    names = {
        "org.opencontainers.image.ref.name": version,
        "io.containerd.image.name": f"docker.io/library/drover:{version}",
    }
    entry = _descriptor("manifest.v1+json", manifest) | {"platform": PLATFORM, "annotations": names}
    index = {"schemaVersion": 2, "mediaType": f"{MEDIA}.index.v1+json", "manifests": [entry]}
    # What `docker load` reads.
    docker = {
        "Config": _blob_path(config),
        "RepoTags": [f"drover:{version}"],
        "Layers": [*map(_blob_path, layers)],
    }
    files = {
        "oci-layout": _json({"imageLayoutVersion": "1.0.0"}),
        "index.json": _json(index),
        "manifest.json": _json([docker]),
        **{_blob_path(blob): blob for blob in (*layers, config, manifest)},
    }
    return tar({name: text_file(data) for name, data in files.items()}, mtime)
