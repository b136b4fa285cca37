"""Messages and votes that have arrived: the order in which they are admitted, and what they do."""
