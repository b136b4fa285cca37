"""Reports over many threads, one module each. `report.py` has what they share."""
