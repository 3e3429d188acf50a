"""Faster forms of Flax's layers, with the same variables and results. No network needs them.

`layers` stands in for single layers, and `conv4_variants` for Conv4's blocks.
"""
