# One proof of Llama 3 8B's shape, on 2,048 tokens, over 1 to 8 GPUs of 80 GB. Its 17 forks are shared out.
#   tessera submit llama-8b.yaml --nodes 1 --gpus-per-node 8 --site my-site.yaml
#   tessera report results/llama-8b -o llama-8b.html
sweep:
  ranks: [1, 2, 4, 8]
  results: results/llama-8b
steps:
  - bench: {name: prove-llama-8b, fork-cells: 1073741824, runs: 1}
