"""`sayso doctor --live`: send one real request, and follow it until a person has answered."""
