"""The ways in and out: Slack, email, SMS, the HTTP server, the command line and the sandbox."""
