"""drover-sim's inference routes, as the stock client sees them."""

import json

import httpx
import openai
import pytest
from harness.sim import Sim
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": {}}}]
ANSWER = " This text is simulated"


@pytest.fixture(scope="module")
def sim():
    with Sim("--model", "sim", "--model", "alias", "--max-model-len", 1000) as running:
        yield running


@pytest.fixture
def http(sim):
    with httpx.Client(base_url=f"http://{sim.endpoints[0]}", trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def client(http):
    return openai.OpenAI(base_url=f"{http.base_url}/v1", api_key="-", http_client=http)


def test_says_what_it_is_and_who_answered(sim, http, client):
    version = http.get("/version")
    assert version.json()["simulated"] is True
    assert version.headers["x-sim-endpoint"] == sim.endpoints[0]
    assert [model.id for model in client.models.list()] == ["sim", "alias"]
    assert http.get("/health").status_code == 200
    assert http.get("/nothing").json() == {"detail": "Not Found"}
    assert http.get("/v1/completions").status_code == 405


def test_chat_ends_at_the_limit_or_by_itself(client):
    cut = client.chat.completions.create(model="alias", messages=HELLO, max_completion_tokens=4)
    assert (cut.model, cut.choices[0].message.content) == ("alias", ANSWER)
    assert cut.choices[0].finish_reason == "length"
    whole = client.chat.completions.create(model="sim", messages=HELLO)
    assert (whole.choices[0].finish_reason, whole.usage.completion_tokens) == ("stop", 16)


def test_chat_stream_has_a_role_then_tokens_then_usage(client):
    role, *tokens, usage = client.chat.completions.create(
        model="sim",
        messages=HELLO,
        max_tokens=4,
        stream=True,
        stream_options={"include_usage": True},
    )
    assert role.choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content for chunk in tokens) == ANSWER
    assert [chunk.choices[0].finish_reason for chunk in tokens] == [None, None, None, "length"]
    assert (usage.choices, usage.usage.completion_tokens) == ([], 4)


def test_a_required_tool_is_called(client):
    request = {"model": "sim", "messages": HELLO, "tools": TOOLS, "tool_choice": "required"}
    whole = client.chat.completions.create(**request).choices[0]
    with client.chat.completions.stream(**request) as stream:
        streamed = stream.get_final_completion().choices[0]
    for choice in (whole, streamed):
        function = choice.message.tool_calls[0].function
        assert (choice.finish_reason, function.name) == ("tool_calls", "look_up")
        assert json.loads(function.arguments)["text"].startswith(ANSWER)


@pytest.mark.parametrize(
    ("prompt", "prompts", "tokens"),
    [("12345", 1, 2), (["1234", "12345"], 2, 3), ([7, 8, 9], 1, 3), ([[7], [8, 9]], 2, 3)],
)
def test_completions_take_every_form_of_prompt(client, prompt, prompts, tokens):
    request = {"model": "sim", "prompt": prompt, "max_tokens": 4, "n": 2}
    answer = client.completions.create(**request)
    assert [choice.text for choice in answer.choices] == [ANSWER] * prompts * 2
    assert answer.usage.prompt_tokens == tokens
    texts = [""] * prompts * 2
    for chunk in client.completions.create(**request, stream=True):
        texts[chunk.choices[0].index] += chunk.choices[0].text
    assert texts == [ANSWER] * prompts * 2


def test_the_cache_knows_a_prompt_in_any_spelling(http, client):
    def cached(answer):
        return answer.usage.prompt_tokens_details.cached_tokens

    def chat(content, **options):
        messages = [{"role": "user", "content": content}]
        return client.chat.completions.create(model="sim", messages=messages, **options)

    text = "é, said twice.\n" * 20
    assert cached(chat(text)) == 0
    assert cached(chat([{"type": "text", "text": text}])) == 80
    tokens = http.post("/tokenize", json={"messages": [{"role": "user", "content": text}]}).json()
    assert cached(client.completions.create(model="sim", prompt=tokens["tokens"])) == 80
    assert cached(chat(text, tools=[{"type": "function", "function": {"name": "new"}}])) == 0
    assert cached(chat(text, extra_body={"cache_salt": "mine"})) == 0


def test_embeddings_depend_on_the_input_alone(client):
    packed = client.embeddings.create(model="sim", input=["a", "b"]).data
    plain = client.embeddings.create(model="sim", input="a", encoding_format="float").data
    assert packed[0].embedding == plain[0].embedding != packed[1].embedding
    assert sum(value * value for value in plain[0].embedding) == 1


def events_of(response):
    events = []
    for block in response.text.removesuffix("\n\n").split("\n\n"):
        name, data = block.split("\n")
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events


def test_responses(http, client):
    request = {"model": "sim", "input": "Hello", "max_output_tokens": 4}
    whole = client.responses.create(**request)
    assert (whole.output_text, whole.status) == (ANSWER, "incomplete")
    with client.responses.stream(model="sim", input=HELLO, instructions="Be brief.") as stream:
        text = "".join(e.delta for e in stream if e.type == "response.output_text.delta")
        assert stream.get_final_response().output_text == text != ""
    events = events_of(http.post("/v1/responses", json=request | {"stream": True}))
    parsed = TypeAdapter(list[ResponseStreamEvent]).validate_python(events)
    assert [event.sequence_number for event in parsed] == list(range(12))


def test_messages(http):
    request = {"model": "sim", "system": "Be brief.", "messages": HELLO, "max_tokens": 4}
    whole = http.post("/v1/messages", json=request).json()
    assert (whole["content"][0]["text"], whole["stop_reason"]) == (ANSWER, "max_tokens")
    counted = http.post("/v1/messages/count_tokens", json=request).json()
    assert counted["input_tokens"] == whole["usage"]["input_tokens"]
    events = events_of(http.post("/v1/messages", json=request | {"stream": True}))
    assert [event["type"] for event in events] == [
        "message_start",
        "content_block_start",
        *["content_block_delta"] * 4,
        "content_block_stop",
        "message_delta",
        "message_stop",
    ]
    unknown = http.post("/v1/messages", json=request | {"model": "other"})
    assert (unknown.status_code, unknown.json()["type"]) == (404, "error")


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"model":"other","prompt":"a"}', 404, "The model `other` does not exist."),
        ('{"prompt":"a","max_tokens":1000}', 400, "maximum context length is 1000"),
        ('{"prompt":"a","max_tokens":9223372036854775807}', 400, "maximum context length"),
        ('{"prompt":"a","max_tokens":0}', 400, "`max_tokens` must be at least 1"),
        ('{"prompt":"a","n":5000}', 400, "`n` must be at most 1024"),
        ('{"prompt":"a","stream_options":{}}', 400, "`stream_options`"),
        ('{"prompt":""}', 400, "`prompt` must be non-empty"),
        ('{"prompt":[1,"a"]}', 400, "token ids"),
        ('{"model":5,"prompt":"a"}', 400, "`model` must be a string"),
        ("[]", 400, "a JSON object"),
        ("{", 400, "JSON decode error"),
        ("", 400, "JSON decode error"),
    ],
)
def test_errors_name_the_cause(http, body, status, cause):
    answer = http.post(
        "/v1/completions", content=body, headers={"content-type": "application/json"}
    )
    assert answer.status_code == answer.json()["error"]["code"] == status
    assert cause in answer.json()["error"]["message"]


def test_json_must_be_declared(http):
    answer = http.post("/v1/completions", content='{"prompt":"a"}')
    assert answer.status_code == 400
    assert "application/json" in answer.text
