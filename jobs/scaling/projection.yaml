# A projection to 1,024 GPUs, made on one: it times one rank's share at each rank count.
#   tessera run projection.yaml && tessera report results/projection -o projection.html
sweep:
  ranks: [1]
  project: [8, 64, 1024]
  results: results/projection
steps:
  - bench: {name: merkle, size: 4194304, runs: 3}
  - bench: {name: ntt, size: 134217728, runs: 3}
  - bench: {name: pbs-batch, size: 8192, runs: 3}
  - bench: {name: prove-mlp, size: 4096, segment-cells: 1073741824, runs: 3}
