"""Every file in examples/ is given to the API server, or to the command that it is for.

Other files' tests go on to use many of them.
"""

import json

import pytest
import yaml
from harness.adapters import new_namespace
from harness.picker import epp
from harness.programs import ROOT
from harness.views import drover

EXAMPLES = ROOT / "examples"


def apply(file, cluster):
    """The server does all but store it, since other tests share the cluster."""
    objects = [*yaml.safe_load_all(file.read_text())]
    ns = new_namespace(cluster, "example")
    flags = ("-n", ns, "--validate=strict", "--warnings-as-errors", "-o", "name")
    accepted = cluster.kubectl("apply", "--dry-run=server", "-f", file, *flags)
    assert len(accepted.split()) == len(objects) > 0


def plan(file, _):
    files = {"-f": EXAMPLES / "plan.yaml", "--catalog": EXAMPLES / "catalog.json"}
    assert file in files.values()
    done = drover("plan", *sum(files.items(), ()), "--fail-on-unplaced", "-o", "json")
    assert done.returncode == 0 and json.loads(done.stdout), done.stderr


def configure_picker(file, _):
    with epp(["127.0.0.1:1"], "--config-file", file):
        pass


USES = {
    "capacity.yaml": apply,
    "catalog.json": plan,
    "dual-pods-admission.yaml": apply,
    "dual-pods-launcher.yaml": apply,
    "dual-pods.yaml": apply,
    "evaluation.yaml": apply,
    "gate-policy.yaml": apply,
    "llama-cpp-adapters.yaml": apply,
    "llama-cpp.yaml": apply,
    "objectives.yaml": apply,
    "picker-config.yaml": configure_picker,
    "plan.yaml": plan,
    "playground.yaml": apply,
    "quality-gate.yaml": apply,
    "rewrite.yaml": apply,
    "three-models-one-gpu.yaml": apply,
}
FILES = sorted(str(file.relative_to(EXAMPLES)) for file in EXAMPLES.rglob("*") if file.is_file())


def test_each_file_has_a_use():
    assert sorted(USES) == FILES, "say in USES how to try it"


@pytest.mark.parametrize("name", USES)
def test_it_is_accepted(name, bare_cluster):
    USES[name](EXAMPLES / name, bare_cluster)


def test_a_misspelled_field_would_be_noticed(bare_cluster, tmp_path):
    file = tmp_path / "playground.yaml"
    file.write_text((EXAMPLES / file.name).read_text().replace("backendName", "backend"))
    with pytest.raises(AssertionError, match="unknown field"):
        apply(file, bare_cluster)
