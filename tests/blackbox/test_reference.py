"""docs/reference/ is whole and up to date, and every command explains itself."""

import re
import shlex

import pytest
from harness.gateway import chat, route
from harness.programs import DROVER, ROOT
from harness.sim import Sim
from harness.views import drover
from harness.waiting import eventually

from tools import reference

# They print no data of their own: they serve, or act and log.
WITHOUT_JSON = {
    *("run", "route", "epp", "down", "completion"),
    *("install", "launch", "load", "drain", "sidecar", "llama", "requester", "launcher", "driver"),
}


@pytest.fixture(scope="module")
def commands():
    tree = reference.ask(DROVER, "__reference")
    return {path.removeprefix("drover "): each for path, each in reference.commands_in(tree)}


def test_the_generated_pages_are_up_to_date():
    for name, text in reference.generated_pages(DROVER).items():
        assert (reference.FOLDER / name).read_text() == text, f"run {reference.COMMAND}"


def test_every_metric_and_key_of_the_sources_is_listed(tmp_path):
    assert not reference.unlisted_metrics() and not reference.unlisted_keys()
    (tmp_path / "src/new").mkdir(parents=True)
    (tmp_path / "src/new/a.h").write_text('f("drover_new_total", "drover.dev/"\n "sleep-in");')
    assert reference.unlisted_metrics(tmp_path) == {"drover_new_total"}
    assert reference.unlisted_keys(tmp_path) == {"drover.dev/sleep-in"}


def test_no_listed_key_is_gone_from_the_sources():
    used = reference.keys_in_sources()
    for key in reference.keys_in((reference.FOLDER / "annotations.md").read_text()):
        assert re.sub("[A-Z]+$", "", key) in used


def test_what_a_gateway_really_exports_is_listed():
    with Sim() as sim, route(sim.endpoints) as gateway:
        assert gateway.request(chat()).status == 200
        eventually(lambda: gateway.metric("drover_requests_total"))  # It follows the last byte.
        page = gateway.status_page("/metrics").body.decode()
    exported = {*re.findall(r"^# HELP (\S+)", page, re.MULTILINE)}
    listed = {*re.findall(r"`(\w+)`", (reference.FOLDER / "metrics.md").read_text())}
    assert "drover_requests_total" in exported and exported <= listed


def test_the_links_lead_somewhere():
    for page in (*reference.FOLDER.glob("*.md"), ROOT / "docs/status.md"):
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            text = (page.parent / file if file else page).read_text()
            anchors = map(reference.anchor, re.findall(r"^#+ (.*)", text, re.MULTILINE))
            assert not anchor or anchor in anchors, f"{page.name}: {file}#{anchor}"


def test_every_command_has_help_with_an_example_of_real_flags(commands):
    for path, command in commands.items():
        done = drover(*path.split(), "--help")
        example = done.stdout.partition("Example:")[2]
        assert done.returncode == 0 and f"drover {path}" in example, path
        assert all(option["help"] for option in command["options"]), path
        known = {each for option in command["options"] for each in option["spellings"]}
        for line in example.replace("\\\n", " ").splitlines():
            words = shlex.split(re.split(r" -- | \| | && ", line.partition(f"drover {path}")[2])[0])
            assert {word.partition("=")[0] for word in words if word[0] == "-"} <= known, line


def test_every_command_that_prints_data_has_json(commands):
    def has_json(command):
        return any("-o" in o["spellings"] and "json" in o["choices"] for o in command["options"])

    assert {path for path, each in commands.items() if not has_json(each)} == WITHOUT_JSON
