"""The picker's ports: health, TLS and draining."""

import json
import shutil
import ssl
import subprocess

import grpc
import pytest
from harness.ext_proc import MESSAGES, request_body, request_headers
from harness.gateway import TIMEOUT, chat
from harness.picker import NOT_SERVING, SERVICE_UNKNOWN, SERVING, PickerClient, epp
from harness.raw_grpc import RawGrpc
from harness.sim import Sim
from harness.waiting import eventually

PROCESSOR = "envoy.service.ext_proc.v3.ExternalProcessor"


@pytest.fixture(scope="module")
def sim():
    with Sim() as running:
        yield running


def unverified(newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.maximum_version = newest
    context.set_alpn_protocols(["http/1.1", "h2"])
    return context


def write_certificate(folder):
    folder.mkdir()
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=picker"
    )
    files = ["-keyout", folder / "tls.key", "-out", folder / "tls.crt"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *files, *names], check=True, capture_output=True)
    return (folder / "tls.crt").read_bytes()


def test_health_follows_readiness_and_liveness_does_not(sim):
    with epp(sim.endpoints, "--drain-timeout", "60s") as picker:
        names = ["liveness", "readiness", "", PROCESSOR, "other"]
        assert list(map(picker.health.check_health, names)) == [SERVING] * 4 + [SERVICE_UNKNOWN]

        picker.process.terminate()
        eventually(lambda: picker.health.check_health() == NOT_SERVING)
        listed = picker.health.channel.unary_unary("/grpc.health.v1.Health/List")(b"", TIMEOUT)
        statuses = MESSAGES["HealthList"].FromString(listed).statuses
        assert {entry.key: entry.value.status for entry in statuses} == {
            "liveness": SERVING,
            "readiness": NOT_SERVING,
            PROCESSOR: NOT_SERVING,
        }
        assert picker.pick(chat()).destination == sim.endpoints[0]

        watch = picker.health.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", TIMEOUT)
        assert watch.code() == grpc.StatusCode.UNIMPLEMENTED
        picker.process.kill()
        picker.process.wait()


def test_health_can_be_served_on_the_ext_proc_port_too(sim):
    with epp(sim.endpoints, "--health-checking") as picker:
        assert picker.check_health(PROCESSOR) == SERVING


def test_draining_sends_goaway_to_an_idle_connection(sim):
    with epp(sim.endpoints, "--drain-timeout", "0s") as picker, RawGrpc(picker.grpc_address) as raw:
        picker.process.terminate()
        received = b"".join(iter(lambda: raw.socket.recv(4096), b""))
        assert received.count(b"\0\0\x08\x07\0\0\0\0\0") == 2  # The notice, and the last word.
        assert picker.process.wait(TIMEOUT) == 0


def test_tls_is_on_by_default_with_a_self_signed_certificate(sim):
    with epp(sim.endpoints, secure=True) as picker:
        with RawGrpc(picker.grpc_address, unverified()) as raw:
            assert raw.socket.selected_alpn_protocol() == "h2"
            number = raw.open(request_headers(), request_body(chat("x" * 500_000)))
            raw.grant(number, 1 << 20)
            head, *body = raw.replies(number, 10)
            assert head.destination == sim.endpoints[0] and body[-1].end
        assert picker.health.check_health() == SERVING
        with picker.open(chat()) as plaintext:
            assert plaintext.outcome()[0] == grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize("secure", [False, True])
def test_replies_survive_a_full_socket(sim, secure):
    bodies = [json.dumps(chat(f"{n} " * 300_000)).encode() for n in range(10, 26)]
    with (
        epp(sim.endpoints, secure=secure) as picker,
        RawGrpc(picker.grpc_address, unverified() if secure else None) as raw,
    ):
        numbers = []
        for body in bodies:  # 14 MB, with nothing read meanwhile.
            numbers.append(raw.open(request_headers(), request_body(body)))
            raw.grant(numbers[-1], 1 << 20)
        for number, body in zip(numbers, bodies, strict=True):
            assert b"".join(reply.body for reply in raw.replies(number, 16)[1:]) == body


def test_a_certificate_is_read_from_a_folder_and_reloaded(sim, tmp_path):
    def works(certificate):
        credentials = grpc.ssl_channel_credentials(certificate)
        client = PickerClient(picker.grpc_address, credentials=credentials)
        with client.channel, client.call() as call:
            call.half_close()
            return call.outcome()[0] == grpc.StatusCode.OK

    old, new = write_certificate(tmp_path / "live"), write_certificate(tmp_path / "next")
    flags = ["--cert-path", tmp_path / "live", "--enable-cert-reload"]
    with epp(sim.endpoints, *flags, secure=True) as picker:
        assert works(old) and not works(new)
        shutil.copytree(tmp_path / "next", tmp_path / "live", dirs_exist_ok=True)
        eventually(lambda: works(new))


def test_the_tls_version_and_cipher_suites_can_be_chosen(sim):
    older = unverified(ssl.TLSVersion.TLSv1_2)
    with (
        epp(sim.endpoints, "--tls-min-version", "VersionTLS13", secure=True) as picker,
        pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"),
    ):
        RawGrpc(picker.grpc_address, older)
    suites = "TLS_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305"
    with (
        epp(sim.endpoints, "--tls-cipher-suites", suites, secure=True) as picker,
        RawGrpc(picker.grpc_address, older) as raw,
    ):
        assert raw.socket.cipher()[0] == "ECDHE-RSA-CHACHA20-POLY1305"


@pytest.mark.parametrize("flag", ["--tls-min-version", "--tls-cipher-suites"])
def test_an_unknown_tls_setting_stops_start_up(sim, flag):
    argv = [*epp(sim.endpoints, secure=True).argv, flag, "ROT13"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=TIMEOUT, check=False)
    assert done.returncode != 0 and "ROT13" in done.stderr
