"""`drover driver` around the real lm_eval."""

import threading

from harness.driver import Driver, Server, completion, real
from harness.gateway import route
from harness.llama import BASE, Llama
from harness.lm_eval import GENERATION, MULTIPLE_CHOICE, write_task
from harness.sim import Sim

from tools.models.tiny import write_tiny_model

CACHE = ("--cache-path=cache", "--cache-key=job")
CHAT = "local-chat-completions"
CHOICES = [{"q": f"Pick {i}:", "choices": ["b", "a"], "a": int(i < 3)} for i in range(4)]


def test_scores_a_users_file_through_the_gateway_despite_faults_and_a_broken_cache(tmp_path):
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets/sums.csv").write_text("prompt,answer\r\n1+1=,2\r\n2+2=,4\r\n3+3=,6\r\n")
    (tmp_path / "cache/job").mkdir(parents=True)
    (tmp_path / "cache/job/answers_rank0.db").write_text("what a lost node left behind" * 999)
    with Sim() as sim, route(sim.endpoints) as gateway:
        url = f"{gateway.url}/v1/chat/completions"
        unknown = Driver(tmp_path / "unknown", real(url, "sums", model="nobody", kind=CHAT))
        args = ",num_concurrent=2,auth_token=hunter2,verify_certificate=false"
        command = real(url, "sums", "--apply_chat_template", "--log_samples", args=args, kind=CHAT)
        with Driver(tmp_path, command, "--datasets=datasets", *CACHE) as driver:
            driver.until(lambda: driver.said("Starting"))
            sim.fault(status=429, count=4)
            results = driver.results()
        assert "404" in unknown.failure() and "nobody" in unknown.failure()

    assert results["n-samples"]["sums"]["effective"] == 3
    assert driver.said("CacheDiscarded") and driver.said("WaitingForCapacity")
    assert driver.reports("progress")[-1]["count"] == "3/3"
    shown = results["config"]["model_args"]
    assert (shown["base_url"], shown["auth_token"], shown.get("timeout")) == (url, "[hidden]", None)
    files = [path for path in driver.output.rglob("*") if path.is_file()]
    assert any(path.name.startswith("samples_sums") for path in files)
    for text in (driver.log, *(path.read_text() for path in files)):
        assert "hunter2" not in text
        assert text.count("http://127.0.0.1:") == text.count(url)


class Adder:
    """A simulated model that is right about even numbers, and stalls after `allowance` prompts."""

    def __init__(self):
        self.allowance = 0
        self.prompts = []
        self.stalled = 0
        self.lock = threading.Lock()
        self.over = threading.Event()

    def __call__(self, asked):
        prompts = asked.json["prompt"]
        if prompts == "Hello":
            return completion("Hi")
        with self.lock:
            self.prompts += prompts
            self.allowance -= len(prompts)
            stalls = self.allowance < 0
            self.stalled += stalls
        if stalls:
            self.over.wait()
            return None
        return completion(*(str(int(prompt) // 2 * 2) for prompt in prompts))


def test_resumes_after_sigterm_and_sigkill_with_only_what_was_in_flight(tmp_path):
    write_task(tmp_path / "tasks", "evens", [{"q": str(i), "a": str(i)} for i in range(60)])
    model = Adder()
    with Server(model) as server:
        command = real(server.completions, "evens", "--batch_size", "2", args=",num_concurrent=3")
        try:
            for stop in ("terminate", "kill"):
                model.allowance, model.stalled = 20, 0
                with Driver(tmp_path, command, *CACHE) as driver:
                    driver.until(lambda: model.stalled == 3)
                    getattr(driver.process, stop)()
                    driver.process.wait()
        finally:
            model.over.set()
        model.allowance = 1000
        driver = Driver(tmp_path, command, *CACHE)
        assert driver.results()["results"]["evens"]["exact_match,none"] == 0.5

    assert len(set(model.prompts)) == 60
    assert len(model.prompts) == 60 + 2 * (3 * 2)
    assert driver.said("Resumed") == ["resumed with 40 cached answers"]
    counts = [b["count"] for b in driver.reports("progress") if b["label"] == "Requesting API"]
    assert counts[-1] == "60/60" and min(counts) >= "40/60"


def prefers_a(asked):
    """A simulated vLLM whose tokens are bytes."""
    body = asked.json
    assert body["model"] == "sim"
    if asked.path == "/tokenize":
        return 200, {"tokens": [256] * body["add_special_tokens"] + list(body["prompt"].encode())}
    [prompt] = [body["prompt"].encode()] if isinstance(body["prompt"], str) else body["prompt"]
    scores = [None, *(-1 if token == ord("a") else -5 for token in prompt[1:]), -1]
    logprobs = {"token_logprobs": scores, "top_logprobs": [{"a": -1}] * len(scores)}
    return 200, {"choices": [{"index": 0, "text": "a", "logprobs": logprobs}]}


def test_multiple_choice_works_with_the_servers_tokenizer_and_not_on_llama_cpp(tmp_path):
    write_tiny_model(tmp_path / "tiny.gguf")
    write_task(tmp_path / "a/tasks", "picks", [*CHOICES, CHOICES[0] | {"q": ""}], MULTIPLE_CHOICE)
    write_task(tmp_path / "b/tasks", "picks", CHOICES, MULTIPLE_CHOICE)
    with Server(prefers_a) as server, Llama(tmp_path / "tiny.gguf") as llama:
        command = real(f"{llama.url}/v1/completions", "picks", model=BASE)
        with Driver(tmp_path / "b", command) as on_llama:
            results = Driver(tmp_path / "a", real(server.completions, "picks")).results()
            assert "llama.cpp never does: serve the model with vLLM" in on_llama.failure()
    assert results["results"]["picks"]["acc,none"] == 0.8


def test_a_template_runs_no_code_and_an_unknown_task_is_named(tmp_path):
    escape = "{{ cycler.__init__.__globals__.os.mkdir('escaped') }}"
    write_task(
        tmp_path / "tasks", "sly", [{"q": "1", "a": "1"}], GENERATION | {"doc_to_text": escape}
    )
    with (
        Server(lambda _: completion("1")) as server,
        Driver(tmp_path / "other", real(server.completions, "nothing")) as unknown,
    ):
        message = Driver(tmp_path, real(server.completions, "sly")).failure()
        assert "Tasks not found: nothing" in unknown.failure().splitlines()[0]
    assert "SecurityError" in message and "needs allowCodeExecution" in message
    assert not (tmp_path / "escaped").exists()
    assert server.asked[-1].json["prompt"] == "Hello"
