"""Which cluster to talk to, and as whom, for the client and the services alike."""
