"""A complete channel for an imaginary chat service, with Edit, streaming and incoming files."""
