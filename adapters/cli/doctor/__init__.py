"""What `sayso doctor` checks."""
