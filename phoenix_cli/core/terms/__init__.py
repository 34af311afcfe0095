"""The field's terms, each with its value on tensors and its slopes at the centre on arrays."""
