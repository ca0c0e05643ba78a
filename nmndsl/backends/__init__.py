"""What the modules mean: one table of kernels per back end."""
