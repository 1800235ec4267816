"""Download Granite 4.0 350M, and write it as an 8-bit GGUF file for llama.cpp.

    python scripts/fetch_small_model.py granite.gguf

llama.cpp's own converter needs PyTorch. This needs only NumPy, since it knows only this model.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import numpy as np
from huggingface_hub import snapshot_download

REPOSITORY = "ibm-granite/granite-4.0-350m"
FILES = ["config.json", "tokenizer.json", "chat_template.jinja", "model.safetensors"]
EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0


def main(target):
    target.parent.mkdir(parents=True, exist_ok=True)
    # The file appears whole or not at all, since make takes any file for a finished one.
    with TemporaryDirectory(dir=target.parent) as scratch:
        source = Path(snapshot_download(REPOSITORY, allow_patterns=FILES, local_dir=scratch))
        convert(source, source / target.name)
        (source / target.name).replace(target)


def convert(source, target):
    config = json.loads((source / "config.json").read_bytes())
    # The model calls itself a hybrid, but with no Mamba layer and no expert it is plain Granite.
    if set(config["layer_types"]) != {"attention"} or config["num_local_experts"]:
        sys.exit(f"{REPOSITORY} has changed its architecture. Use llama.cpp's converter.")
    writer = gguf.GGUFWriter(target, "granite")
    add_architecture(writer, config)
    add_tokenizer(writer, config, source)
    add_weights(writer, config, source / "model.safetensors")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_architecture(writer, config):
    writer.add_name(REPOSITORY)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def add_tokenizer(writer, config, source):
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    tokens = {
        number: (text, gguf.TokenType.NORMAL)
        for text, number in tokenizer["model"]["vocab"].items()
    }
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    texts, kinds = zip(*(tokens[number] for number in range(config["vocab_size"])), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")  # llama.cpp's name for the way this tokenizer splits words.
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template((source / "chat_template.jinja").read_text(encoding="utf-8"))


def add_weights(writer, config, path):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for stored in read_tensors(path):
        for llama_name, weights in as_llama(*stored, config):
            name = names.get_name(llama_name, try_suffixes=(".weight",))
            if weights.ndim == 1:  # llama.cpp wants the norms at full precision.
                writer.add_tensor(name, weights)
            else:
                writer.add_tensor(name, gguf.quantize(weights, EIGHT_BIT), raw_dtype=EIGHT_BIT)


def read_tensors(path):
    """Each name and float32 array. The safetensors package cannot give bfloat16 to NumPy."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = np.memmap(path, np.uint8, "r", offset=file.tell())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{name} is {entry['dtype']}, and only BF16 can be read.")
        upper_halves = np.asarray(data[slice(*entry["data_offsets"])]).view("<u2")
        yield name, (upper_halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def as_llama(name, weights, config):
    """The tensors that a Llama has in this one's place."""
    if "shared_mlp.input_linear" in name:
        gate, up = np.split(weights, 2)
        yield name.replace("shared_mlp.input_linear", "mlp.gate_proj"), gate
        yield name.replace("shared_mlp.input_linear", "mlp.up_proj"), up
    elif "q_proj" in name:
        yield name, interleave_halves(weights, config["num_attention_heads"])
    elif "k_proj" in name:
        yield name, interleave_halves(weights, config["num_key_value_heads"])
    else:
        yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights


def interleave_halves(weights, heads):
    """Transformers rotates a head's two halves together; llama.cpp rotates neighbouring rows."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
