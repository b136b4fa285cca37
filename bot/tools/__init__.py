"""Typed functions that a model may call, and the policies that gate them.

An app's author meets `tool`, `approval`, `context`, `hooks` and `mcp`. Behind those, one call passes through
`arguments` (validated, and shown on a card), `user_code` (run) and `results` (read as text).
"""
