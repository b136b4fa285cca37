"""The HTTP API and the approval gateway."""
