"""The functions that answer Web API calls, by family. `web_api.METHODS` lists them."""
