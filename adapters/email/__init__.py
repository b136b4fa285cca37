"""The email channel.

Mail arrives through `imap` or `webhook`, is read by `parsing`, and has its sender judged by `authentication`
and `relays`. It leaves through `composing` and `smtp`.
"""
