# Classifies 517 encrypted handwritten digits with a CNN of two convolutions, max-pooling and a
# residual connection, at 1,280 bootstraps an image. It needs a GPU, and writes 750 MB into results/.
# /indices in results/cnn-classes.h5 can be compared with ../demo/digits.h5:/test/labels.
steps:
  - import:
      model: cnn.onnx
      calibrate: ../demo/digits.h5:/train/pixels
      for: tfhe
      output: results/cnn.h5
  - keygen: {input: tfhe, secret: results/cnn-secret.h5, public: results/cnn-public.h5}
  - encrypt:
      input: ../demo/digits.h5:/test/pixels
      key: results/cnn-secret.h5
      model: results/cnn.client.h5
      output: results/cnn-images.h5
  - infer:
      model: results/cnn.h5
      input: results/cnn-images.h5
      key: results/cnn-public.h5
      output: results/cnn-scores.h5
  - decrypt:
      input: results/cnn-scores.h5
      key: results/cnn-secret.h5
      top: 1
      output: results/cnn-classes.h5
