"""Nodes from an autoscaler. `controller.Pools` is the seam, and `objects` its only I/O."""
