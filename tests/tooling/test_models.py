"""The model converter, on a model of a few numbers."""

import json

import gguf
import numpy as np
import pytest

from tools.models.convert import ConversionError, convert
from tools.models.tiny import write_tiny_model

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "max_position_embeddings": 16,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rope_theta": 10000,
    "rms_norm_eps": 1e-5,
}
TOKENIZER = {
    "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
    "added_tokens": [{"id": 0, "content": "<end>", "special": True}],
    "model": {"vocab": {"a": 1, "aa": 2}, "merges": [["a", "a"]]},
}
TOKENIZER_CONFIG = {"bos_token": "<end>", "eos_token": "<end>", "chat_template": "{{ messages }}"}


def write_numbered_rows(path, row_counts):
    """Each bfloat16 in a matrix is the number of its row."""
    header, data = {}, b""
    for name, rows in row_counts.items():
        values = np.arange(rows, dtype=np.float32).repeat(8)
        raw = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": "BF16", "shape": [rows, 8], "data_offsets": offsets}
        data += raw
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    (folder / "tokenizer_config.json").write_text(json.dumps(TOKENIZER_CONFIG))
    rows = {"q": 8, "k": 4, "v": 4}
    write_numbered_rows(
        folder / "model.safetensors",
        {f"model.layers.0.self_attn.{kind}_proj.weight": count for kind, count in rows.items()},
    )
    return folder


def test_interleaves_each_head_of_q_and_k_only(source, tmp_path):
    convert(str(source), tmp_path / "out.gguf")
    tensors = gguf.GGUFReader(tmp_path / "out.gguf").tensors
    assert {tensor.name: tensor.data[:, 0].tolist() for tensor in tensors} == {
        "blk.0.attn_q.weight": [0, 2, 1, 3, 4, 6, 5, 7],
        "blk.0.attn_k.weight": [0, 2, 1, 3],
        "blk.0.attn_v.weight": [0, 1, 2, 3],
    }


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("config.json", lambda data: data.replace(b"Llama", b"Qwen2"), "not .*Qwen2ForCausalLM"),
        ("tokenizer.json", lambda data: data.replace(b"Digits", b"Split"), "SmolLM's tokenizer"),
        ("tokenizer_config.json", lambda data: data.replace(b"chat_", b""), "lack 'chat_template'"),
        ("model.safetensors", lambda data: data[:-1], "cut short"),
        ("model.safetensors", lambda data: b"<html>Not found</html>", "not a safetensors file"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(source, tmp_path, file, damage, message):
    (source / file).write_bytes(damage((source / file).read_bytes()))
    with pytest.raises(ConversionError, match=message):
        convert(str(source), tmp_path / "out.gguf")
    assert list(tmp_path.iterdir()) == [source]


def test_the_tiny_model_is_the_same_every_time(tmp_path):
    write_tiny_model(tmp_path / "a.gguf")
    write_tiny_model(tmp_path / "b.gguf")
    assert (tmp_path / "a.gguf").read_bytes() == (tmp_path / "b.gguf").read_bytes()
