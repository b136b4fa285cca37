"""An app that is one TOML file."""
