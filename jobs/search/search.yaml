# Finds the five nearest of 1,697 encrypted handwritten digits for each of 100 others.
# /indices in results/matches.h5 points into embeddings.h5:/gallery, which also has the labels.
steps:
  # The owner
  - keygen: {input: ckks, secret: results/secret.h5, public: results/public.h5}
  - encrypt:
      input: embeddings.h5:/gallery/vectors
      key: results/secret.h5
      output: results/gallery.h5
  # The cluster, which needs no key for clear queries
  - score:
      input: results/gallery.h5
      queries: embeddings.h5:/queries/vectors
      output: results/scores.h5
  # The owner
  - decrypt: {input: results/scores.h5, key: results/secret.h5, top: 5, output: results/matches.h5}
