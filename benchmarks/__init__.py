"""Sayso beside its peers, and under load. docs/performance.md has the figures."""
