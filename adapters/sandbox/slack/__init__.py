"""The Slack stand-in. Start at `stand_in`; `workspace` is its state, and `web_api` lists its methods."""
