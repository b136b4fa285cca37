"""Runs: their life cycle, their budgets, their failures, and the agents that share them."""
