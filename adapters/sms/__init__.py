"""The SMS channel, through Twilio.

A text arrives at `webhook`, and `intake` turns it into an event, using `replies` and `codes` for a vote.
A text to send is written in `wording`, and leaves through `outbox`.
"""
