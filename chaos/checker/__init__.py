"""Verifies the invariants from a run's records. It imports nothing of Gryvia, nor of the rig."""
