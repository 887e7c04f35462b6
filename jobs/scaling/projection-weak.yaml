# As projection.yaml, with work that grows with the ranks.
#   tessera run projection-weak.yaml && tessera report results/projection-weak -o weak.html
sweep:
  ranks: [1]
  project: [8, 64, 1024]
  scaling: weak
  results: results/projection-weak
steps:
  - bench: {name: merkle, size: 4194304, runs: 3}
  - bench: {name: ntt, size: 4194304, runs: 3}
  - bench: {name: pbs-batch, size: 8192, runs: 3}
  - bench: {name: prove-mlp, size: 128, segment-cells: 1073741824, runs: 1}
