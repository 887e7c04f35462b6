"""Reads an ONNX model and translates it into a float graph."""
