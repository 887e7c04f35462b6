# Tunes only the last layer of the demo's digits model, in two proofs that share one optimiser, and
# follows an inference back to the base. It needs no download, and takes under a minute on a CPU.
steps:
  - import:
      model: ../demo/digits.onnx
      calibrate: ../demo/digits.h5:/train/pixels
      train: w2,b2
      output: results/head/base.h5
  - commit: {model: results/head/base.h5, budget: 8}
  - train:
      model: results/head/base.h5
      input: ../demo/digits.h5:/train/pixels
      labels: ../demo/digits.h5:/train/labels
      loss: cross-entropy
      optimizer: adamw
      batch: 64
      steps: 3
      lr: 0.01
      shuffle: 1
      new-model: results/head/first.h5
      output: results/head/first-steps.h5
  - train:
      model: results/head/first.h5
      input: ../demo/digits.h5:/train/pixels
      labels: ../demo/digits.h5:/train/labels
      loss: cross-entropy
      batch: 64
      steps: 3
      lr: 0.003
      shuffle: 1
      start: 192
      new-model: results/head/tuned.h5
      output: results/head/later-steps.h5
  - prove:
      model: results/head/tuned.h5
      input: ../demo/digits.h5:/test/pixels
      output: results/head/proof.h5
  - verify:
      proof: results/head/proof.h5
      model: results/head/tuned.pub.h5
      lineage:
        - results/head/base.pub.h5
        - results/head/first-steps.h5
        - results/head/first.pub.h5
        - results/head/later-steps.h5
  - export: {model: results/head/tuned.h5, output: results/head/tuned.onnx}
