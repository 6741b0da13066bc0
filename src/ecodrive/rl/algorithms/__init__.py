"""The equations of each algorithm, as functions of tensors."""
