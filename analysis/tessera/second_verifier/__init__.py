"""A second verifier of Tessera's proofs, written from docs/spec, sharing no code with the first."""
