"""Adds and removes the nodes of local pools, as a cloud's autoscaler would."""
