"""The channel protocol, and what every channel shares."""
