"""The email channel.

Mail arrives through `imap` or `webhook`, is read by `parsing`, and has its sender judged by `authentication`
and `relays`. `replies` reads an answer to a card. Mail is worded in `wording`, and leaves through
`composing` and `smtp`.
"""
