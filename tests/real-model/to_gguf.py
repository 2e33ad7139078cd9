"""Download SmolLM2-135M-Instruct and write it as the GGUF file named by the first argument."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

source = Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]))
config, tokenizer, chat = (
    json.loads((source / f"{n}.json").read_text()) for n in ("config", "tokenizer", "tokenizer_config")
)

out = gguf.GGUFWriter(sys.argv[1], "llama")
out.add_context_length(config["max_position_embeddings"])
out.add_embedding_length(config["hidden_size"])
out.add_block_count(config["num_hidden_layers"])
out.add_feed_forward_length(config["intermediate_size"])
out.add_head_count(config["num_attention_heads"])
out.add_head_count_kv(config["num_key_value_heads"])
out.add_rope_freq_base(config["rope_theta"])
out.add_layer_norm_rms_eps(config["rms_norm_eps"])

tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
special = {token["content"] for token in tokenizer["added_tokens"]}
out.add_tokenizer_model("gpt2")
out.add_tokenizer_pre("smollm")
out.add_token_list(tokens)
out.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
out.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
out.add_bos_token_id(config["bos_token_id"])
out.add_eos_token_id(config["eos_token_id"])
out.add_add_bos_token(False)
out.add_chat_template(chat["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
for name, weight in load_file(source / "model.safetensors").items():
    if heads := rotated.get(name.split(".")[-2]):  # GGUF interleaves the two rotary halves
        weight = weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
    out.add_tensor(names.get_name(name, (".weight",)), weight.astype(np.float32 if weight.ndim == 1 else np.float16))

out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()
