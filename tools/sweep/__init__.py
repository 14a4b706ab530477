"""Checks error bounds and equal bits on every input and device, and writes the accuracy page."""
