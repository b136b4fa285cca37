"""The SMS channel, through Twilio.

A text arrives by webhook, checked in `signatures`, or is found later by `catch_up`. `intake` turns it into an
event, using `replies` and `codes` for a vote. A text is worded in `wording`, and leaves through `outbox`.
"""
