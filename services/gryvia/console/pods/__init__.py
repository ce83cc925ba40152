"""A job's workload: its pods, their logs and their files."""

from gryvia.console.pods import details, files, logs

ROUTES = [details.routes, logs.routes, files.routes]
