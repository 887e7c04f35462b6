# One proof of 8 requests to a small Llama, on 1 to 8 single-threaded ranks. It checks the projection: run
# the point of one rank first, and project from its times before the others run.
#   tessera run cpu-requests.yaml && tessera report results/cpu-requests -o cpu-requests.html
sweep:
  ranks: [1, 2, 3, 5, 8]
  threads: 1
  results: results/cpu-requests
steps:
  - bench: {name: prove-llama-small, prompts: 8, segment-cells: 4194304, fork-cells: 4194304, runs: 1, backend: cpu}
