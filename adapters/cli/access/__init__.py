"""`sayso access`: who may do and approve what."""
