"""llama_model.py OUTPUT: writes a one-layer model with random weights, for llama-bench."""

import sys

import gguf
import numpy as np

WIDTH, HEAD_COUNT, VOCABULARY_SIZE = 128, 2, 256

writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_context_length(256)
writer.add_embedding_length(WIDTH)
writer.add_feed_forward_length(WIDTH)
writer.add_block_count(1)
writer.add_head_count(HEAD_COUNT)
writer.add_layer_norm_rms_eps(1e-5)
writer.add_vocab_size(VOCABULARY_SIZE)
writer.add_tokenizer_model("no_vocab")

row_counts = {"token_embd": VOCABULARY_SIZE, "output": VOCABULARY_SIZE}
for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
    row_counts[f"blk.0.{name}"] = WIDTH
generator = np.random.default_rng(0)
for name, row_count in row_counts.items():
    writer.add_tensor(f"{name}.weight", generator.normal(0, 0.02, (row_count, WIDTH)).astype(np.float16))
for name in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]:
    writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
