"""Language models: the protocol, the HTTP transport, the wire formats and the scripted model."""
