# One proof of 8 requests to a small Llama, on 1 to 8 single-threaded ranks, which checks the projection.
#   tessera run cpu-requests.yaml && tessera report results/cpu-requests -o cpu-requests.html
sweep:
  ranks: [1, 2, 3, 5, 8]
  threads: 1
  results: results/cpu-requests
steps:
  - bench: {name: prove-llama-small, size: 256, prompts: 8, segment-cells: 4194304, fork-cells: 4194304, runs: 1, backend: cpu}
