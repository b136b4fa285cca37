"""Tool calls, from the proposal to the outcome."""
