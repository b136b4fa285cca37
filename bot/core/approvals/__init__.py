"""Requests to people: their policies, the rules for votes, and the cards that show them."""
