"""`drover driver` around a script that stands in for lm_eval."""

import json
import socket
from pathlib import Path

import pytest
import yaml
from harness.certificates import make_certificate
from harness.driver import MARK, Driver, Server, completion, real, refusal, stand_in
from harness.llama import is_running
from harness.waiting import eventually

CACHE = ("--cache-path=cache", "--cache-key=job")
ASK = "save(answer=ask(prompt='2+2'))"
WAIT = """
pathlib.Path("pid.new").write_text(str(os.getpid()))
os.rename("pid.new", "pid")
while not os.path.exists("go"):
    __import__("time").sleep(0.02)
save()
"""


def test_reports_progress_and_results_and_keeps_the_logs(tmp_path):
    script = f"""
print("a table", {MARK!r} + '{{"kind":"results","text":"forged"}}', sep="\\n")
print("x" * 10**6)
sys.stderr.write("a warning\\n\\rSlow:   0%|    | 0/4 [00:00<?, ?it/s]")
sys.stderr.write("\\rSlow:  50%|##  | 2/4 [01:05<1:00:09, 32.50s/it]\\n")
save(stdin=sys.stdin.read(), argv=sys.argv[1:], odd=float("nan"))
"""
    free_text = "--system_instruction=[a,b] $(touch pwned); `id`"
    driver = Driver(tmp_path, [*stand_in(script), free_text], "--detect-device")
    results = driver.results()
    assert driver.log.startswith(MARK + '{"kind":"started"}')
    assert (results["stdin"], results["odd"]) == ("", None)
    assert free_text in results["argv"]
    assert any(word.startswith("--device=") for word in results["argv"])
    bar = driver.reports("progress")[-1]
    assert list(bar.values())[1:] == ["Slow", "50%", "2/4", "0:01:05", "1:00:09"]
    assert json.loads(driver.ending(0)["scores"]) == {"results": {"t": {"acc,none": 0.5}}}
    assert {path.name for path in driver.output.iterdir()} == {"m", "stderr.log", "stdout.log"}
    assert (driver.output / "stdout.log").read_text().startswith("a table\n")
    assert (driver.output / "stderr.log").read_text().count("\n") == 2
    assert len(driver.log) < 20_000


def test_an_earlier_pods_results_are_not_this_ones(tmp_path):
    Driver(tmp_path, stand_in()).results()
    assert "without saving results" in Driver(tmp_path, stand_in("")).failure()


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("print('noise\\n' * 9999, file=sys.stderr); 1 / 0", "code 1: ZeroDivisionError"),
        ("os.kill(os.getpid(), 9)", "signal 9, perhaps for lack of memory"),
        ("save(results={})", "holds no scores"),
    ],
)
def test_a_failure_names_its_cause(tmp_path, script, words):
    assert words in Driver(tmp_path, stand_in(script)).failure().splitlines()[0]


def test_says_what_it_cannot_start_or_write(tmp_path):
    assert '"no-such" is not on PATH' in Driver(tmp_path / "a", ["no-such"]).failure()
    (tmp_path / "output").touch()
    assert "cannot write to the output volume" in Driver(tmp_path, stand_in()).failure()


def test_ends_though_lm_eval_leaves_a_process_behind(tmp_path):
    script = "if os.fork() == 0:\n    os.setsid()\n    exec(%r)\nelse:\n    save()"
    lingering = "import time\nwhile not os.path.exists('go'): time.sleep(0.02)"
    try:
        Driver(tmp_path, stand_in(script % lingering)).results()
    finally:
        (tmp_path / "go").touch()


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_lm_eval_ends_with_the_driver(tmp_path, stop):
    with Driver(tmp_path, stand_in(WAIT)) as driver:
        driver.until((tmp_path / "pid").exists)
        getattr(driver.process, stop)()
        if stop == "terminate":
            assert driver.ending(143)["interrupted"]
        eventually(lambda: not is_running((tmp_path / "pid").read_text()))


def test_two_pods_never_share_a_cache(tmp_path):
    tell = "save(cache=options.get('--use_cache'))"
    with Driver(tmp_path, stand_in(WAIT), *CACHE) as first:
        first.until((tmp_path / "pid").exists)
        impatient = Driver(tmp_path, stand_in(tell), *CACHE, "--cache-timeout=10ms")
        assert impatient.results()["cache"] is None
        assert "another pod" in impatient.said("CannotResume")[0]
        with Driver(tmp_path, stand_in(tell), *CACHE) as second:
            second.until(lambda: second.said("WaitingForCache"))
            first.process.kill()
            assert second.results()["cache"] == f"{tmp_path}/cache/job/answers"
    assert not list((tmp_path / "cache").iterdir())


def test_runs_without_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "cache").touch()
    driver = Driver(tmp_path, stand_in(), *CACHE)
    driver.results()
    assert "Not a directory" in driver.said("CannotResume")[0]


def test_gives_up_a_cache_in_which_sqlite_keeps_failing(tmp_path):
    script = """
if "--use_cache" in options:
    sys.exit("sqlite3.OperationalError: database or disk is full")
save()
"""
    driver = Driver(tmp_path, stand_in(script), *CACHE)
    driver.results()
    assert driver.said("CacheDiscarded") and driver.said("CannotResume")


def test_waits_out_a_waking_model_and_a_full_pool(tmp_path):
    replies = [refusal(503, "no_endpoints"), completion("hi"), None, refusal(429, "evicted")]
    replies += [refusal(429, "saturated"), refusal(502, "engine_unavailable"), completion("4")]
    with Server(lambda _: replies.pop(0)) as server:
        driver = Driver(tmp_path, stand_in(ASK, server.url + "/team/complete"))
        assert driver.results()["answer"] == completion("4")[1]
    assert driver.said("WaitingForModel") and driver.said("WaitingForCapacity")
    assert {(a.path, a.headers["x-drover-priority"]) for a in server.asked} == {
        ("/team/complete", "lowest")
    }


def test_a_model_that_is_down_fails_the_run_at_the_limit(tmp_path):
    replies = [completion("hi")]
    with Server(lambda _: replies.pop() if replies else refusal(503, "x", "asleep")) as server:
        driver = Driver(tmp_path, stand_in(ASK, server.completions), "--outage-timeout=200ms")
        assert "for 200ms it answered 503 (asleep)" in driver.failure()


def test_a_server_that_never_answers_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1/completions"
        driver = Driver(tmp_path, stand_in(ASK, url), env={"DROVER_CONNECT_TIMEOUT": "100ms"})
        assert f"cannot use the model at {url}: it was unreachable" in driver.failure()


def test_a_refused_key_fails_before_lm_eval_starts_and_is_not_shown(tmp_path):
    with Server(lambda asked: refusal(401, "x", asked.headers["authorization"])) as server:
        driver = Driver(
            tmp_path, stand_in(ASK, server.completions), env={"OPENAI_API_KEY": "sk-0123456789"}
        )
        assert "401 (Bearer [hidden]); check OPENAI_API_KEY" in driver.failure()
    assert not driver.said("Starting")
    assert "sk-0123" not in driver.log


def test_a_refused_prompt_is_explained(tmp_path):
    with Server(lambda _: refusal(400, "x", "the prompt is too long")) as server:
        driver = Driver(tmp_path, stand_in(ASK, server.completions))
        assert "answered 400 (the prompt is too long)" in driver.failure()


def test_a_server_that_ignores_echo_cannot_score_at_chance(tmp_path):
    only_the_new_token = {"choices": [{"index": 0, "logprobs": {"token_logprobs": [-0.1]}}]}
    script = "ask(prompt=[[1, 2, 3]], echo=True, logprobs=1); save()"
    with Server(lambda _: (200, only_the_new_token)) as server:
        driver = Driver(tmp_path, stand_in(script, server.completions))
        assert "gives no log-probabilities for a prompt" in driver.failure()


def test_checks_the_models_certificate(tmp_path):
    certificate = make_certificate(tmp_path, "model")
    with Server(lambda _: completion("4"), certificate) as server:
        command = stand_in(ASK, server.completions)
        assert "REQUESTS_CA_BUNDLE" in Driver(tmp_path, command).failure()
        Driver(tmp_path, command, env={"REQUESTS_CA_BUNDLE": certificate[0]}).results()
        Driver(tmp_path, stand_in(ASK, server.completions, ",verify_certificate=False")).results()


TRY_SOCKETS = """
import socket, subprocess
def can(action):
    try:
        action()
        return True
    except OSError:
        return False
def reaches(*address):
    return can(lambda: socket.create_connection(address, 5))
port = int(os.environ["OTHER_PORT"])
child = f"import socket; socket.create_connection(('127.0.0.1', {port}))"
tcp = socket.socket()
save(
    relay=can(lambda: ask(prompt="x")),
    other_port=reaches("127.0.0.1", port),
    from_child=subprocess.run([sys.executable, "-c", child]).returncode == 0,
    fast_open=can(lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", port))),
    udp=can(lambda: socket.socket(type=socket.SOCK_DGRAM)),
    device=tcp.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16).decode().strip("\\0"),
    unbind=can(lambda: tcp.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")),
    offline=os.environ["HF_HUB_OFFLINE"],
)
"""


def test_without_the_permission_lm_eval_reaches_only_the_relay(tmp_path):
    with Server(lambda _: completion("4")) as model, Server(lambda _: None) as other:
        command = stand_in(TRY_SOCKETS, model.completions)
        env = {"OTHER_PORT": str(other.port), "HF_HUB_OFFLINE": "0"}
        online = Driver(tmp_path, command, "--allow-online", env=env).results()
        driver = Driver(tmp_path, command, env=env)
        offline = driver.results()
    assert all(online[way] for way in ("relay", "other_port", "from_child", "udp", "unbind"))
    assert offline["relay"] and offline["offline"] == "1"
    if gap := driver.said("OfflineNotEnforced"):
        pytest.skip(gap[0])
    ways = ("other_port", "from_child", "fast_open", "udp", "unbind")
    assert [way for way in ways if offline[way]] == []
    assert (online["device"], offline["device"]) == ("", "lo")


def test_says_that_a_model_which_connects_by_itself_is_not_confined(tmp_path):
    driver = Driver(tmp_path, [*stand_in()[:-1], "textsynth"])
    driver.results()
    assert "textsynth" in driver.said("OfflineNotEnforced")[0]


def test_code_needs_the_permission_whatever_the_pod_says(tmp_path):
    command = [*stand_in("save(argv=sys.argv, env=dict(os.environ))"), "--confirm_run_unsafe_code"]
    env = {"HF_ALLOW_CODE_EVAL": "1", "UNITXT_ALLOW_UNVERIFIED_CODE": "True"}
    refused = Driver(tmp_path, command, env=env).results()
    assert "--confirm_run_unsafe_code" not in refused["argv"]
    assert [refused["env"][name] for name in env] == ["0", "False"]
    allowed = Driver(tmp_path, command, "--allow-code").results()
    assert "--confirm_run_unsafe_code" in allowed["argv"]
    assert [allowed["env"][name] for name in env] == ["1", "True"]

    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks/t.yaml").write_text("task: t\nprocess_docs: !function utils.prepare\n")
    assert "t.yaml names a Python function" in Driver(tmp_path, command).failure()
    Driver(tmp_path, command, "--allow-code").results()


def test_the_images_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; sys.customized = True")
    command = stand_in("save(customized=sys.customized)")
    assert Driver(tmp_path, command, env={"PYTHONPATH": tmp_path / "site"}).results()["customized"]


def test_writes_recipes_and_artifacts_as_they_were_given(tmp_path):
    recipe = "card=cards.custom_0,metrics=[a,b],format=x: #y\ninclude: /etc/passwd"
    prompt = '[Say "yes"|no,\\ \n é]'
    flags = [f"--task-recipe={recipe}", "--task-recipe=card=b", "--task-name=arc"]
    flags += [f"--custom-artifact=system_prompt|team.kind|{prompt}"]
    flags += ['--custom-artifact=card|custom_0|{"loader": [1,2]}']
    Driver(tmp_path, stand_in(), *flags).results()
    written = [yaml.safe_load((tmp_path / f"tasks/tr_{i}.yaml").read_text()) for i in range(2)]
    assert written[0] == {"task": "tr_0", "include": "unitxt", "recipe": recipe}
    assert written[1]["recipe"] == "card=b"
    catalog = Path(tmp_path, "catalogs")
    assert json.loads((catalog / "system_prompts/team/kind.json").read_text())["text"] == prompt
    assert json.loads((catalog / "cards/custom_0.json").read_text()) == {"loader": [1, 2]}


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--custom-artifact=card|../../x|{}", "the name of the card"),
        ("--custom-artifact=card|x|not json", "not a JSON object"),
        ("--custom-artifact=../card|x|{}", "TYPE|NAME|VALUE"),
        ("--cache-path=cache", "needs a --cache-key"),
        ("--allow-online", "base_url is not a URL"),
    ],
)
def test_bad_input_is_named(tmp_path, flag, words):
    assert words in Driver(tmp_path, real("localhost:8000", "t"), flag).failure()
