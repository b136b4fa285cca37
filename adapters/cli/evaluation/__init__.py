"""Run a file of cases against a real model, with no side effects."""
