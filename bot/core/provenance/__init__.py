"""Where each string in a conversation came from, and what may run once a stranger's text has been read."""
