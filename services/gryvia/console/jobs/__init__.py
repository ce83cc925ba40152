"""The list of jobs, one job, and submitting."""
