"""Reports over many threads, one module each. `history.scan` gives a report the events of a period."""
