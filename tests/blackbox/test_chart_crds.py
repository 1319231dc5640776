"""`drover crds --install`, which the chart's hook runs."""

import copy
import functools
import json
import subprocess

import pytest
from harness.cluster import run
from harness.programs import DROVER
from harness.rights import api_of

MARK = "drover.dev/defined-by"
GROUP = "inference.networking.x-k8s.io"
NAME = f"inferenceobjectives.{GROUP}"


@functools.cache
def printed():
    return json.loads(run(DROVER, "crds", "-o", "json"))["items"]


def install(cluster, group=GROUP):
    """The CRDs of that group."""
    others = ",".join({crd["spec"]["group"] for crd in printed()} - {group})
    flags = ("--kubeconfig", cluster.kubeconfig, "--skip-groups", others, "-o", "json")
    return json.loads(run(DROVER, "crds", "--install", *flags))


@pytest.fixture
def crds(bare_cluster):
    """The cluster's, less NAME."""
    remove = ("delete", f"crd/{NAME}", "--ignore-not-found")
    bare_cluster.kubectl(*remove)
    yield api_of(bare_cluster).of("customresourcedefinitions")
    bare_cluster.kubectl(*remove)
    install(bare_cluster)


def variant(version):
    """Our CRD with another schema, as that version of Drover or else another project has it."""
    crd = copy.deepcopy(next(each for each in printed() if each["metadata"]["name"] == NAME))
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "Another."
    crd["metadata"]["annotations"].pop(MARK)
    crd["metadata"]["annotations"] |= {MARK: version} if version else {}
    return json.dumps(crd)


def is_variant(crds):
    return "Another." in json.dumps(crds.get(NAME)["spec"])


def test_a_missing_one_is_installed_unless_its_group_is_skipped(bare_cluster, crds):
    assert install(bare_cluster, "drover.dev") == {"qualitygates.drover.dev": "unchanged"}
    assert not crds.find(NAME)
    assert install(bare_cluster)[NAME] == "installed"
    assert install(bare_cluster)[NAME] == "unchanged"


def test_ours_is_upgraded_and_never_downgraded(bare_cluster, crds):
    bare_cluster.kubectl("apply", "-f", "-", input=variant("0.0.9"))
    assert (install(bare_cluster)[NAME], is_variant(crds)) == ("upgraded", False)
    bare_cluster.kubectl("apply", "-f", "-", input=variant("10.0.0"))
    assert (install(bare_cluster)[NAME], is_variant(crds)) == ("newer", True)


@pytest.mark.parametrize("how", ["create", "apply", "apply --server-side --force-conflicts"])
def test_another_projects_is_kept_whether_it_came_before_ours_or_after(bare_cluster, crds, how):
    if how != "create":
        install(bare_cluster)
    bare_cluster.kubectl(*how.split(), "-f", "-", input=variant(None))
    assert (install(bare_cluster)[NAME], is_variant(crds)) == ("foreign", True)


def test_an_unknown_group_is_refused():
    done = subprocess.run([DROVER, "crds", "--skip-groups=lmaz.io"], capture_output=True, text=True)
    assert done.returncode == 1 and "lmaz.io" in done.stderr
