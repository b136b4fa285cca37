"""The HTTP server: the API and gateway, webhooks and the console."""
