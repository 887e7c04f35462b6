# Takes three steps of LoRA on SmolLM2-135M, and proves an answer of the tuned model back to the base.
# Three steps lower the loss, and are too few to teach it these made-up facts.
# It downloads the model, and takes 11 minutes of processor time and 7 GB on a CPU.
# On a GPU, leave the segments' size out, and give it your own lines and more steps.
steps:
  # The model's owner, who publishes base.pub.h5 and its id
  - import:
      model: HuggingFaceTB/SmolLM2-135M-Instruct
      calibrate: ../chat/calibration.jsonl
      max-tokens: 256
      lora: 8
      output: results/base.h5
  - commit: {model: results/base.h5, budget: 8, segment-cells: 8388608}
  - train:
      model: results/base.h5
      input: lessons.jsonl
      optimizer: adamw
      batch: 2
      steps: 3
      lr: 0.002
      clip: 1
      segment-cells: 8388608
      new-model: results/tuned.h5
      output: results/steps.h5
  - prove:
      model: results/tuned.h5
      requests: asked.jsonl
      segment-cells: 8388608
      output: results/answer.h5
  # The auditor, who would add `expect:` with the base's id
  - verify:
      proof: results/answer.h5
      model: results/tuned.pub.h5
      lineage: [results/steps.h5, results/base.pub.h5]
      show: true
  # The owner again: the adapter, for PEFT
  - export: {model: results/tuned.h5, output: results/adapter}
