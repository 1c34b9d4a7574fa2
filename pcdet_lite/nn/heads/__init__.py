"""Heads, with their targets, losses and decoding."""
