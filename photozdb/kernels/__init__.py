"""Compiled code that the methods share. Kernels release the GIL, and start no threads."""
