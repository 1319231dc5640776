"""Log-likelihood tasks on a real vLLM, through the gateway and with no tokenizer in the pod."""

import socket

import pytest
from harness.driver import Driver, real
from harness.gateway import route
from harness.lm_eval import MULTIPLE_CHOICE, write_task
from harness.real_vllm import PYTHON, real_vllm

pytestmark = [
    pytest.mark.interop,
    pytest.mark.skipif(not PYTHON, reason="DROVER_VLLM_PYTHON names no Python with vLLM"),
]

CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Germany": "Berlin"}
PERPLEXITY = {
    "output_type": "loglikelihood_rolling",
    "doc_to_text": "",
    "metric_list": [{"metric": "bits_per_byte"}],
}


def test_scores_multiple_choice_and_perplexity(tmp_path):
    cities = list(CAPITALS.values())
    questions = [
        {"q": f"The capital of {country} is the city of", "choices": cities, "a": position}
        for position, country in enumerate(CAPITALS)
    ]
    write_task(tmp_path / "tasks", "capitals", questions, MULTIPLE_CHOICE)
    write_task(tmp_path / "tasks", "prose", [{"a": "The sun rises in the east."}], PERPLEXITY)
    write_task(tmp_path / "tasks", "noise", [{"a": "qzx vkjw pqgh zzrtk wfx."}], PERPLEXITY)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    with real_vllm("127.0.0.1", port), route([f"127.0.0.1:{port}"]) as gateway:

        def evaluate(tasks, args=""):
            url, args = f"{gateway.url}/v1/completions", f",num_concurrent=8{args}"
            command = real(url, tasks, "--batch_size", "2", model="smol", args=args)
            return Driver(tmp_path, command, "--cache-path=cache", "--cache-key=job")

        assert evaluate("capitals").results()["results"]["capitals"]["acc,none"] == 1
        assert "add the model argument custom_prefix_token_id" in evaluate("prose").failure()
        scores = evaluate("prose,noise", ",custom_prefix_token_id=0").results()["results"]
        assert 0 < scores["prose"]["bits_per_byte,none"] < scores["noise"]["bits_per_byte,none"] / 2
