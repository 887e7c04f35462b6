"""Writes a model's trained weights in the formats of other programs."""
