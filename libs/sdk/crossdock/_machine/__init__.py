"""What a task uses of its node: CPU, memory and GPUs, sampled into scalars."""
