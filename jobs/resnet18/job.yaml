# Proves ResNet-18's scores for a picture; results/proof.h5 then has /outputs/logits.
# First, in this directory: python export.py PICTURE...
steps:
  - import:
      model: resnet18.onnx
      calibrate: calibration.npy
      inference-only: true
      output: results/resnet18.h5
  - commit: {model: results/resnet18.h5}
  - prove: {model: results/resnet18.h5, input: picture.npy, output: results/proof.h5}
  - verify: {proof: results/proof.h5, model: results/resnet18.pub.h5, input: picture.npy}
