"""Reports over many threads, one module each. `history.survey` gives a report the events of a period."""
