"""The console: web pages on which people decide requests, and operators and auditors watch the bot.

`routes` lists its sections and guards each route. A section is a class with `routes()`, which draws its pages
through `frame`.
"""
