"""One function per command: read the inputs, compute, return the result."""
