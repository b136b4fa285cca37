"""What is done with old threads: audit, export, retention and erasure."""
