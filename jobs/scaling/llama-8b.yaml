# Measures proofs of Llama 3 8B's shape on GPUs of 80 GB: one request of 2,048 tokens, and one per GPU.
#   tessera submit llama-8b.yaml --nodes 8 --gpus-per-node 8 --site my-site.yaml
#   tessera report results/llama-8b -o llama-8b.html
sweep:
  ranks: [1, 2, 4, 8, 64]
  results: results/llama-8b
steps:
  - bench: {name: prove-llama-8b, runs: 1}
  - bench: {name: prove-llama-8b, prompts: $ranks, runs: 1}
