"""A real llama.cpp server, running SmolLM2 converted to GGUF on first use."""

import json
import os
import shutil
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from platformdirs import user_cache_path
from support.ports import free_port

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def downloaded(model):
    hub = pytest.importorskip("huggingface_hub", reason="needs the `local` extra")
    try:
        return Path(hub.snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    except OSError as error:
        pytest.skip(f"cannot download {model}: {error}")


def small_gguf():
    path = user_cache_path("blackboard-tests", ensure_exists=True) / "smollm2-135m.gguf"
    if not path.exists():
        partial = path.with_suffix(f".{os.getpid()}")
        _convert(downloaded(SMALL_MODEL), partial)
        partial.rename(path)
    return path


def _convert(folder, path):
    gguf = pytest.importorskip("gguf")
    tensors = pytest.importorskip("safetensors.torch").load_file(folder / "model.safetensors")
    config, tokenizer, chat = (
        json.loads((folder / f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in tensors.items():
        weights = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs, where transformers rotates the two halves of a head.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_server(context=2048):
    """Yields the server's URL, or skips the test."""
    program = shutil.which("llama-server") or pytest.skip("llama-server is not on PATH")
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} -c {context} -np 1 -t 1 --temp 0 --jinja --alias smol"
    command = [program, "-m", small_gguf(), *options.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not _answers(f"http://127.0.0.1:{port}/health"):
                assert server.poll() is None, "llama-server stopped"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _answers(url):
    try:
        urllib.request.urlopen(url, timeout=5).close()
    except OSError:
        return False
    return True
