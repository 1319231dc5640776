"""TLS and API keys."""

import ssl

import openai
import pytest
from harness.certificates import make_certificate
from harness.gateway import chat, route
from harness.scripted import OK, Scripted
from harness.sim import Sim
from harness.waiting import eventually


@pytest.fixture(scope="module")
def sim():
    with Sim("--record", "--max-model-len", 1_000_000) as started:
        yield started


def served_name(gateway):
    with gateway.tls.wrap_socket(gateway.raw(), server_hostname="127.0.0.1") as sock:
        return sock.getpeercert()["subject"][0][0][1]


def test_tls_and_a_renewed_certificate(sim, tmp_path):
    certificate, key = make_certificate(tmp_path, "first")
    new_certificate, new_key = make_certificate(tmp_path, "second")
    trust = ssl.create_default_context(cadata=certificate.read_text() + new_certificate.read_text())
    with route(sim.endpoints, "--tls-cert", certificate, "--tls-key", key, tls=trust) as gateway:
        kept = gateway.connection()
        large = chat("large " * 100_000, stream=True, max_tokens=5000)
        assert gateway.request(large, connection=kept).body.endswith(b"data: [DONE]\n\n")

        new_certificate.replace(certificate)
        eventually(lambda: gateway.logged("keeping the previous TLS certificate"))
        assert served_name(gateway) == "first"
        new_key.replace(key)
        eventually(lambda: served_name(gateway) == "second")
        assert gateway.request(chat(), connection=kept).status == 200
        kept.close()


def test_a_tls_client_that_leaves_cancels_its_request(tmp_path):
    certificate, key = make_certificate(tmp_path, "gateway")
    trust = ssl.create_default_context(cafile=certificate)
    flags = ("--tls-cert", certificate, "--tls-key", key)
    with Sim("--decode-time", "1h") as sim, route(sim.endpoints, *flags, tls=trust) as gateway:
        connection = gateway.send(chat())
        eventually(lambda: sim.stats()["in_flight"] == 1)
        connection.close()
        eventually(lambda: sim.stats()["aborted"] == 1)


def test_an_https_engine_is_verified(tmp_path, monkeypatch):
    certificate, key = make_certificate(tmp_path, "engine")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with Scripted(OK, tls=context) as backend:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with route([f"https://{backend.address}"]) as gateway:
            assert gateway.request(chat()).status == 200
        monkeypatch.setenv("SSL_CERT_FILE", str(make_certificate(tmp_path, "stranger")[0]))
        with route([f"https://{backend.address}"]) as gateway:
            assert gateway.request(chat()).status == 503
            eventually(lambda: "certificate verify failed" in gateway.log_text())


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def test_api_keys_are_checked_hidden_and_reloaded(sim, tmp_path):
    (tmp_path / "team").write_bytes(b"\xef\xbb\xbf# Two keys\r\nsecret-one\r\n\r\nsecret-two\r\n")
    (tmp_path / "slip").write_text("key: secret-three\nnamespace: a\n")
    with route(sim.endpoints, "--api-keys", tmp_path, "--access-log") as gateway:
        assert gateway.request(chat()).refusal == (401, "missing_api_key")
        assert gateway.request(path="/v1/models").refusal == (401, "missing_api_key")
        for key in ("secret-on", "secret-three"):
            assert gateway.request(chat(), headers=bearer(key)).refusal == (401, "invalid_api_key")
        with gateway.openai("secret-wrong") as client, pytest.raises(openai.AuthenticationError):
            client.models.list()
        assert gateway.request(path="/healthz").status == 200

        for headers in (bearer("secret-one"), {"x-api-key": "secret-two"}):
            assert gateway.request(chat(), headers=headers).status == 200
            assert "secret" not in str(sim.stats()["last_request"]["headers"])

        (tmp_path / "team").write_text("secret-two")
        eventually(lambda: gateway.request(chat(), headers=bearer("secret-one")).status == 401)
        assert "slip" in gateway.logged("ignoring an API key")[0]["error"]
        assert "team" in {line["key"] for line in gateway.logged("request")}
        assert "secret" not in gateway.log_text()


def test_deleting_the_key_file_revokes_its_keys(sim, tmp_path):
    (tmp_path / "keys").write_text("secret")
    with route(sim.endpoints, "--api-keys", tmp_path / "keys") as gateway:
        assert gateway.request(chat(), headers=bearer("secret")).status == 200
        (tmp_path / "keys").unlink()
        eventually(lambda: gateway.request(chat(), headers=bearer("secret")).status == 401)


def test_an_unreadable_key_file_does_not_keep_others_alive(sim, tmp_path):
    (tmp_path / "team").write_text("secret")
    with route(sim.endpoints, "--api-keys", tmp_path) as gateway:
        (tmp_path / "huge").write_bytes(b"x" * (2 << 20))
        (tmp_path / "team").write_text("renewed")
        eventually(lambda: gateway.request(chat(), headers=bearer("renewed")).status == 200)
        assert gateway.request(chat(), headers=bearer("secret")).status == 401


def test_the_engines_key_replaces_the_clients(tmp_path):
    (tmp_path / "key").write_bytes(b"for-engines\r\n")
    with (
        Sim("--api-key", "for-engines") as sim,
        route(sim.endpoints, "--engine-key-file", tmp_path / "key") as gateway,
    ):
        assert gateway.request(chat(), headers=bearer("anything")).status == 200
