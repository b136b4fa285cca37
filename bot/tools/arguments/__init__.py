"""A tool's arguments, from the model's JSON to the card to the function.

One rule holds throughout: a tool receives exactly what its approver saw. `parameters` validates the input,
`unknown` finds what it would drop, `display` works out what the card shows, and `generated` keeps ids and
times as they were shown. Before all that, `stringified` mends JSON that the model put inside a string.
"""
