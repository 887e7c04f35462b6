# Proves GPT-2's greedy continuation of a prompt; results/proof.h5 then has /outputs/tokens.
# First, in this directory: python prepare.py TEXT_FILE "A prompt"
# The segments suit 12 GB of memory; with more, leave their size out for a shorter proof.
steps:
  - import: {model: openai-community/gpt2, calibrate: calibration.txt, output: results/gpt2.h5}
  - commit: {model: results/gpt2.h5, segment-cells: 8388608}
  - prove:
      model: results/gpt2.h5
      input: prompt.npy
      generate: 16
      segment-cells: 8388608
      output: results/proof.h5
  - verify: {proof: results/proof.h5, model: results/gpt2.pub.h5, input: prompt.npy}
