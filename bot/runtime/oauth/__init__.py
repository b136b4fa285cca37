"""OAuth sign-in to MCP servers, as each person or once for the bot."""
