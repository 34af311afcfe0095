"""The vector field, its solvers and its training: tensors in, tensors out."""
