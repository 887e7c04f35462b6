"""The float graph: a model in a few operations on real numbers, and the ranges they take."""
