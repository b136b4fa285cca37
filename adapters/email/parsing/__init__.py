"""Turn the bytes of a received mail into a `Mail`. Start at `mail.parse`."""
