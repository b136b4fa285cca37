"""A gateway for other programs, with no agent, from one TOML file."""
