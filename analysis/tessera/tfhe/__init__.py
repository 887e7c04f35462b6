"""`tessera import --for tfhe`: a float model becomes a network on ciphertexts."""
