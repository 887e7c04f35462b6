# Classifies 517 encrypted handwritten digits with a 64-48-24-10 network, at 72 bootstraps an image:
# seconds on a GPU, and a quarter of an hour on one core. It writes 750 MB into results/.
# /indices in results/classes.h5 can be compared with ../demo/digits.h5:/test/labels.
steps:
  # The model's owner, who gives net.client.h5 to the client
  - import:
      model: net.onnx
      calibrate: ../demo/digits.h5:/train/pixels
      for: tfhe
      output: results/net.h5
  # The client
  - keygen: {input: tfhe, secret: results/secret.h5, public: results/public.h5}
  - encrypt:
      input: ../demo/digits.h5:/test/pixels
      key: results/secret.h5
      model: results/net.client.h5
      output: results/images.h5
  # The cluster
  - infer:
      model: results/net.h5
      input: results/images.h5
      key: results/public.h5
      output: results/scores.h5
  # The client
  - decrypt: {input: results/scores.h5, key: results/secret.h5, top: 1, output: results/classes.h5}
