"""The sandbox's Twilio stand-in, with faults."""

import re

from aiohttp import web

from sayso.adapters.sandbox.twilio import TwilioStandIn


class FaultyTwilio(TwilioStandIn):
    def __init__(self):
        super().__init__()
        self.on_send = []
        """Each takes the place of one send. It is given the real one, which it may await."""
        self.on_fetch = None

    async def create(self, request):
        create = super().create
        return await (self.on_send.pop(0)(lambda: create(request)) if self.on_send else create(request))

    async def fetch_media(self, request):
        return self.on_fetch() if self.on_fetch else await super().fetch_media(request)

    def lose_reply(self):
        async def lose(send):
            await send()
            return web.Response(status=502, text="<h1>Bad gateway</h1>")

        self.on_send.append(lose)

    def refuse(self, status):
        async def refuse(send):
            return web.json_response({"code": 20000 + status, "message": "Not now"}, status=status)

        self.on_send.append(refuse)

    def received(self, number):
        return [each.body for each in self.on_phone(number) if each.from_bot and not each.by_carrier]

    def code(self, number):
        """The code of the latest request on a phone."""
        return re.findall(r"(\d{4,6})\D*Open until", "\n".join(self.received(number)))[-1]
