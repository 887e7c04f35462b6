"""The models of the proving benchmarks, which `tessera bench` fills with random weights."""
