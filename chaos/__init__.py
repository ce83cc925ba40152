"""Runs jobs under faults, and checks from the records that the invariants held."""
