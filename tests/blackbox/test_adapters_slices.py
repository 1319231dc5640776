"""EndpointSlices and the usual ports, which need addresses that are not loopback."""

import pytest
from harness.adapters import drover
from harness.adapters_aibrix import ScriptedRuntime
from harness.adapters_traffic import weights_of
from harness.gateway import chat
from harness.private_network import IPV4, ipv6_address, private_network
from harness.waiting import eventually


@pytest.fixture(scope="module")
def router(bare_cluster):
    with drover(bare_cluster) as running:
        yield running


def await_slice(site, name, *engines):
    def look():
        found = site.of("endpointslices").get(name)
        addresses = [each["addresses"] for each in found["endpoints"] or []]
        assert sorted(addresses) == sorted([engine.ip] for engine in engines)
        return found

    return eventually(look)


@private_network
def test_the_slice_follows_the_instances_and_is_written_only_then(site, router):
    a, b, c = (site.engine(name, ip=str(IPV4[10 + n])) for n, name in enumerate("abc"))
    site.await_pods_known()
    adapter = site.adapter("sql", replicas=2)
    found = await_slice(site, "sql", a, b)
    assert found["addressType"] == "IPv4"
    assert found["ports"] == [{"name": "http", "protocol": "TCP", "port": site.port}]
    assert found["metadata"]["labels"]["kubernetes.io/service-name"] == "sql"
    [owner] = found["metadata"]["ownerReferences"]
    assert (owner["uid"], owner["controller"]) == (adapter["metadata"]["uid"], True)

    a.await_polls(1)
    writes = site.api.writes("endpointslices", "services")
    site.annotate("sql", {"poke": "1"})
    a.await_polls()
    assert site.api.writes("endpointslices", "services") == writes

    a.begin_terminating()
    await_slice(site, "sql", b, c)
    site.of("endpointslices").patch("sql", endpoints=[{"addresses": [str(IPV4[99])]}])
    await_slice(site, "sql", b, c)
    site.of("endpointslices").delete("sql")
    await_slice(site, "sql", b, c)

    b.delete(), c.delete()
    site.await_unready("sql", "NoCandidatePods")
    await_slice(site, "sql")


@private_network
def test_the_slice_has_the_instances_that_share_the_first_ones_port(site, router):
    a = site.engine("a", ip=str(IPV4[20]))
    b = site.engine("b", ip=str(IPV4[21]), port=9000)
    site.engine("c")  # On loopback.
    site.adapter("sql")
    site.await_running("sql", on="a b c")
    await_slice(site, "sql", a)
    a.delete()
    assert await_slice(site, "sql", b)["ports"][0]["port"] == 9000


@private_network
def test_engines_are_on_port_8000_and_sidecars_on_8080_unless_the_pod_says(site, router, tmp_path):
    pod = {"labels": {"model.aibrix.ai/port": None}, "sidecar": "aibrix-runtime"}
    engine = site.engine("a", ip=str(IPV4[30]), port=8000, **pod)
    site.enter(ScriptedRuntime(engine, tmp_path, 8080)).store["s3://bucket/sql"] = 8
    site.adapter("sql", "s3://bucket/sql")
    assert await_slice(site, "sql", engine)["ports"][0]["port"] == 8000


@private_network
def test_pods_may_have_ipv6_addresses_and_the_slice_changes_family_with_them(site, router):
    six = site.engine("a", ip=ipv6_address(1))
    site.adapter("sql")
    assert await_slice(site, "sql", six)["addressType"] == "IPv6"
    ask = chat(model=site.model("sql"))
    eventually(lambda: weights_of(router.request(ask)) == "/adapters/sql")

    four = site.engine("b", ip=str(IPV4[40]))
    site.await_running("sql", on="a b")
    await_slice(site, "sql", six)
    six.delete()
    assert await_slice(site, "sql", four)["addressType"] == "IPv4"


@private_network
def test_a_foreign_slice_is_left_alone(site, router):
    engine = site.engine("a", ip=str(IPV4[50]))
    slices = site.of("endpointslices")
    theirs = slices.create({"metadata": {"name": "sql"}, "addressType": "IPv4", "endpoints": []})
    site.adapter("sql")
    site.await_running("sql", on="a")
    site.await_condition("sql", "ResourceCreated", False)
    assert slices.get("sql") == theirs
    slices.delete("sql")
    await_slice(site, "sql", engine)
