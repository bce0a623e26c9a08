"""Trains one of transformers' decoders on packed documents, with ring attention on four devices."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

import meshwright

config = AutoConfig.for_model(
    "granite",
    vocab_size=64,
    hidden_size=32,
    intermediate_size=128,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
)
model = AutoModelForCausalLM.from_config(config).train()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
on_a_ring = meshwright.jit(model, mesh="sp=4", attention="ring", grad=True)

# Documents of 40 tokens, each of which counts on from a random one.
places = torch.arange(1024)[None]
documents, positions = places // 40, places % 40
for step in range(20):
    tokens = (torch.randint(64, (26,))[documents] + positions) % 64
    labels = tokens.masked_fill(positions == 0, -100)
    loss = on_a_ring(tokens, position_ids=positions, labels=labels, use_cache=False).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {loss.item():.3f}")
