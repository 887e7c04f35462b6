# Takes a model in the shape of Llama 3 8B from its safetensors to a verdict on 2,048 tokens.
# It needs an 80 GB GPU and 35 GB of disk. First run prepare.py, which draws random weights.
steps:
  - import:
      model: results/llama
      calibrate: results/calibration.npy
      class-only: true
      output: results/llama.h5
  - commit: {model: results/llama.h5}
  - prove: {model: results/llama.h5, input: results/prompt.npy, output: results/proof.h5}
  - verify: {proof: results/proof.h5, model: results/llama.pub.h5, input: results/prompt.npy}
