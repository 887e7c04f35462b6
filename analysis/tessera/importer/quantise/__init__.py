"""Turns a float graph into the integer graph that the engine runs."""
