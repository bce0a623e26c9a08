# What `scripts/test-packages --bare` runs in a system that has Python and the wheel, and no LLVM.
set -euxo pipefail
meshwright() { python3 -m meshwright "$@"; }

test ! -e /usr/lib/llvm-22
meshwright check ring_attention.mlir --mesh sp=4
meshwright plan Llama-3.1-8B --devices 8 --machine h100 --length 128k

mkdir tiny
echo '{"model_type": "gpt2", "n_embd": 32, "n_layer": 2, "n_head": 2, "vocab_size": 64}' >tiny/config.json
python3 -c 'import numpy; numpy.savez("rows.npz", input_ids=numpy.arange(64).reshape(4, 16))'
meshwright train tiny --random-weights --inputs rows.npz --mesh tp=2 --steps 3 -o tuned

python3 train_flax.py
python3 train_torch.py
