"""Compiled code that the methods share. Every kernel releases the GIL and starts no threads."""
