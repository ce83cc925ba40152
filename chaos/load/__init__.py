"""The teams, their jobs, and what their members and administrators do."""
