"""Prepares an integer graph for training: where its gradients are rounded, and to which formats."""
