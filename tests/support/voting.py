"""Someone who is signed in to the console, and sends its forms as a browser would."""

import html
import re

import aiohttp

from tests.support.sign_in import signed_in


class Approver:
    def __init__(self, bot, headers):
        self.bot, self.headers = bot, headers

    @classmethod
    async def of(cls, bot, who, **claims):
        return cls(bot, await signed_in(bot, who, **claims))

    async def visit(self, path="/console", form=None):
        """The page that it ends at, with its text as `said`."""
        method, url = "POST" if form else "GET", self.bot.url + path
        async with aiohttp.request(method, url, headers=self.headers, data=form) as response:
            response.said = html.unescape(await response.text())
        return response

    async def form(self, path="/console", **changes):
        """The path and the fields of a page's first form that decides, as it stands."""
        page = (await self.visit(path)).said
        action, body = re.search(r'action="([^"]*/(?:decide|undo))">(.*?)</form>', page, re.S).groups()
        ticks = dict.fromkeys(re.findall(r'name="(row-\w+)"', page), "on")
        return action, dict(re.findall(r'name="(\w+)" value="(.*?)"', body)) | ticks | changes

    async def press(self, path="/console", **changes):
        response = await self.visit(*await self.form(path, **changes))
        await self.bot.settle()
        return response
