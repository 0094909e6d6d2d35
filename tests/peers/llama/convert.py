"""convert.py MODEL FILE: writes a SmolLM2 model as GGUF. llama.cpp's own converter would need PyTorch."""

import json
import sys
from pathlib import Path

import gguf
import numpy
from huggingface_hub import hf_hub_download


def fetch(name):
    return Path(hf_hub_download(sys.argv[1], name)).read_bytes()


def tensors(data):
    start = 8 + int.from_bytes(data[:8], "little")
    for name, facts in json.loads(data[8:start]).items():
        if name != "__metadata__":
            assert facts["dtype"] == "BF16"
            begin, end = (start + offset for offset in facts["data_offsets"])
            upper_halves = numpy.frombuffer(data[begin:end], "<u2").astype("<u4")
            yield name, (upper_halves << 16).view("<f4").reshape(facts["shape"])


config, tokenizer = json.loads(fetch("config.json")), json.loads(fetch("tokenizer.json"))
head_size = config["hidden_size"] // config["num_attention_heads"]
file = gguf.GGUFWriter(sys.argv[2], "llama")
file.add_block_count(config["num_hidden_layers"])
file.add_context_length(config["max_position_embeddings"])
file.add_embedding_length(config["hidden_size"])
file.add_feed_forward_length(config["intermediate_size"])
file.add_head_count(config["num_attention_heads"])
file.add_head_count_kv(config["num_key_value_heads"])
file.add_layer_norm_rms_eps(config["rms_norm_eps"])
file.add_rope_freq_base(config["rope_theta"])

words = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
special = {token["content"] for token in tokenizer["added_tokens"]}
file.add_tokenizer_model("gpt2")
file.add_tokenizer_pre("smollm")
file.add_token_list(words)
file.add_token_types([gguf.TokenType.CONTROL if word in special else gguf.TokenType.NORMAL for word in words])
file.add_token_merges(tokenizer["model"]["merges"])
file.add_bos_token_id(config["bos_token_id"])
file.add_eos_token_id(config["eos_token_id"])
file.add_add_bos_token(False)
file.add_chat_template(json.loads(fetch("tokenizer_config.json"))["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, weights in tensors(fetch("model.safetensors")):
    if "q_proj" in name or "k_proj" in name:
        # llama.cpp rotates neighbouring rows of a head, and the original rotates its halves.
        weights = weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
    file.add_tensor(names.get_name(name, [".weight"]), weights.astype("f2" if weights.ndim == 2 else "f4"))
file.write_header_to_file()
file.write_kv_data_to_file()
file.write_tensors_to_file()
