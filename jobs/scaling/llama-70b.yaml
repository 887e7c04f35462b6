# Measures proofs of Llama 3 70B's shape, on 2 and on 32 requests of 2,048 tokens, with GPUs of 80 GB.
#   tessera submit llama-70b.yaml --nodes 8 --gpus-per-node 8 --site my-site.yaml
#   tessera report results/llama-70b -o llama-70b.html
sweep:
  ranks: [8, 64]
  results: results/llama-70b
steps:
  - bench: {name: prove-llama-70b, prompts: 2, runs: 1}
  - bench: {name: prove-llama-70b, prompts: 32, runs: 1}
