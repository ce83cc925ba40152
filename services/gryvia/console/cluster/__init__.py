"""The cluster: GPUs, the queue, teams and spend."""
