"""`sayso doctor`. `checks` lists every check, and the modules beside it have them, by subject."""
