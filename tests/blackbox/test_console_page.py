"""The console's page in a real Chromium."""

import json

import pytest
from harness.browser import CHROMIUM, Browser
from harness.cluster import Cluster
from harness.console import ANY_PORT, Console
from harness.evaluation import Lab
from harness.gateway import Client, chat, route
from harness.scripted import Scripted, replying
from harness.sim import Sim
from harness.waiting import eventually

pytestmark = [
    pytest.mark.interop,
    pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH, or DROVER_CHROMIUM"),
]

MARKUP = '<img/src=x/onerror="window.ran=1"><script>window.ran=1</script>&amp;'
ANSWERED = "document.querySelector('.answer:last-child')?.ariaBusy === 'false'"
BRIGHTNESS = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
# The texts whose contrast is below what WCAG's level AA asks.
FAINT_TEXTS = r"""(() => {
  const parts = (colour) => colour.match(/[\d.]+/g).map(Number);
  const luminance = (colour) => parts(colour).slice(0, 3).map((c) => c / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return parts(colour)[3] === 0 ? behind(element.parentElement) : colour;
  };
  return [...document.querySelectorAll("body *")].filter((element) => {
    const hasText = [...element.childNodes].some((node) => node.data?.trim());
    if (!hasText || !element.checkVisibility()) return false;
    const style = getComputedStyle(element);
    const ink = luminance(element.matches("text") ? style.fill : style.color);
    const paper = luminance(behind(element));
    return Math.max(ink / paper, paper / ink) < 4.5;
  }).map((element) => element.textContent);
})()"""


class ByFullName(Client):
    def models(self):
        return [each["full_name"] for each in self.request(path="/v1/models").json["data"]]


@pytest.fixture
def page(tmp_path):
    with Browser(tmp_path / "profile") as browser:
        yield browser


def say(page, text):
    page.tab_to("#prompt")
    page.until("document.getElementById('chat-model').value")
    page.type(text)
    page.press("Enter")
    page.await_text(".question", text)


def check_conduct(page, url):
    """It calls no other origin, logs nothing, names its controls and can be read in both themes."""
    nodes = page.call("Accessibility.getFullAXTree")["nodes"]
    controls = {"button", "textbox", "searchbox", "combobox", "spinbutton", "link", "application"}
    named = [node["name"]["value"] for node in nodes if node["role"].get("value") in controls]
    assert len(named) > 10 and all(named)
    for scheme in ("light", "dark"):
        page.prefer(scheme)
        assert page.run(FAINT_TEXTS) == []
    assert all(each.startswith(f"{url}/") for each in page.requests)
    assert page.complaints == []


def test_charts_move_and_everything_works_by_keyboard(page):
    with (
        Sim("--model", "sim", "other", endpoints=2) as sim,
        route(sim.endpoints, *ANY_PORT) as gateway,
    ):
        url = Console.of(gateway).url
        page.open(url)
        page.await_text("#connection", "Live from 1 router")
        page.await_text(".plot", "No requests yet")
        shapes = set()

        def has_moved():
            for model in ("sim", "sim", "other"):
                assert gateway.request(chat("A long prompt. " * 100, model)).status == 200
            drawn = page.run(
                "[...document.querySelectorAll('.plot .line')].map((e) => e.getAttribute('d'))"
            )
            if len(drawn) == 6 and all("L" in each for each in drawn):
                shapes.add(tuple(drawn))
            return len(shapes) >= 2

        eventually(has_moved)
        assert "–" not in page.texts("figcaption strong")  # noqa: RUF001

        page.tab_to(".plot")
        page.press("ArrowLeft")
        page.await_text(".readout:not([hidden])", "sim", "other")
        page.tab_to("[data-model=other]")
        page.press(" ")
        assert page.texts("#legend bdi") == ["sim"]
        assert page.run("document.activeElement.ariaPressed") == "false"
        page.press("/")
        page.type("oth")
        assert page.texts("#models tbody .name") == ["other"]

        say(page, "Tell me a story. " * 100)
        page.until(ANSWERED)
        page.await_text(".answer", "This text is simulated", "Sent to", *sim.endpoints)
        say(page, "Go on.")
        page.await_text(".answer:last-child .why", "of the prompt cached")
        page.until(ANSWERED)

        for index in (0, 1):
            sim.fault(index, action="hang", after_tokens=2)
        say(page, "And more.")
        page.await_text(".answer[aria-busy=true] .text", "This")
        page.press("Escape")
        page.await_text(".answer:last-child .byline", "stopped")
        eventually(lambda: sim.stats(0)["in_flight"] + sim.stats(1)["in_flight"] == 0)
        check_conduct(page, url)

        page.prefer("light")
        assert page.run(BRIGHTNESS) > 200
        page.tab_to("#theme")
        page.press("ArrowDown", "ArrowDown")
        assert page.run(BRIGHTNESS) < 50
        page.open(f"{url}/?again")
        assert page.run(BRIGHTNESS) < 50
    page.await_text("#notices", "Drover does not answer")


def test_names_answers_and_errors_are_shown_as_text(page):
    event = json.dumps({"choices": [{"delta": {"content": MARKUP}}]})
    error = json.dumps({"error": {"message": f"no {MARKUP}"}})
    head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
    script = replying(f"{head}data: {event}\n\ndata: {error}\n\n".encode())
    names = [MARKUP, "__proto__", "x" * 500]
    with (
        Sim("--model", *names) as sim,
        Scripted(script) as engine,
        route([*sim.endpoints, engine.address], *ANY_PORT) as gateway,
    ):
        url = Console.of(gateway).url
        page.open(url)
        page.await_text("#connection", "Live")
        for name in names:
            assert gateway.request(chat(model=name)).status == 200
        for place in ("#legend", "#models", "#chat-model"):
            page.await_text(place, *names)
        page.tab_to("#chat-model")
        page.press("s")
        say(page, MARKUP)
        page.until(ANSWERED)
        assert page.texts(".question, .text") == [MARKUP, MARKUP]
        page.await_text(".answer .notice", f"no {MARKUP}")
        assert page.run("[window.ran ?? 0, document.images.length]") == [0, 1]
        for part in ("documentElement", "querySelector('main')"):
            assert page.run(f"document.{part}.scrollWidth <= document.{part}.clientWidth")
        check_conduct(page, url)


def test_a_thousand_models_are_paged_behind_a_token_and_an_api_key(page, tmp_path):
    (tmp_path / "keys").write_text("sk-right\n")
    (tmp_path / "token").write_text("a-token-of-some-length")
    names = [f"model-{number}" for number in range(1000)]
    flags = ("--api-keys", tmp_path / "keys", "--admin-token-file", tmp_path / "token")
    with Sim("--model", *names) as sim, route(sim.endpoints, *ANY_PORT, *flags) as gateway:
        page.open(Console.of(gateway).url.replace("//", "//me:a-token-of-some-length@"))
        page.await_text("#chat-problem", "asks for an API key")
        page.tab_to("#api-key")
        page.type("sk-right")
        page.press("Tab")
        page.await_text("#connection", "Live")
        for name in [*names, *["model-777"] * 9]:
            assert (
                gateway.request(chat(model=name), headers={"X-Api-Key": "sk-right"}).status == 200
            )
        page.await_text("#models tbody tr:first-child", "model-777")
        page.await_text("#legend", "model-777")
        assert (len(page.texts("#models tbody tr")), len(page.texts("#legend li"))) == (10, 6)
        page.tab_to("#models [data-by='1']")
        page.press("Enter")
        page.await_text("#models .pager", "11", "20 of 1,00")
        say(page, "Hello")
        page.await_text(".answer", "This text is simulated", "the only endpoint")


def test_drover_up_shows_its_gpus_and_evaluations(page, tmp_path):
    with Cluster(tmp_path / "cluster", "--allow-code") as cluster:
        page.open(cluster.console)
        page.await_text("#models", "No models yet")
        page.await_text("#evaluations", "No evaluations yet")
        lab = Lab(cluster, ByFullName(cluster.gateway))
        lab.sleeps = True
        lab.node(1)
        lab.add("a", "b")
        lab.scripted("nightly")
        say(page, "Wake up.")
        page.await_text(".why", "for the model to wake")
        page.until(ANSWERED)
        lab.answer("b")
        page.await_text("#gpus", "simulated", "1 of 1 in use", "1 engine asleep")
        eventually(lambda: page.texts(".gpu .occupant") == ["bawake", "aasleep"])
        page.await_text("#evaluations", "nightly", "5/10")
        lab.finish("nightly", 0.75)
        page.await_text("#evaluations .scores", "exact_match", "0.750")
        spec = {"model": "a", "candidate": "absent", "tasks": ["sums"], "maxDrop": 0.02}
        gate = {"apiVersion": "drover.dev/v1alpha1", "kind": "QualityGate", "spec": spec}
        cluster.apply({**gate, "metadata": {"name": "release", "namespace": lab.name}})
        page.await_text("#gates", "release", "absent", "0%")
        check_conduct(page, cluster.console)
