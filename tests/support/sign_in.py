"""Sign a named person in to the console, without the trip to a provider or to Slack."""

from aiohttp.test_utils import make_mocked_request

from sayso.adapters.http.console.frame import Frame
from sayso.adapters.http.console.sessions import COOKIE, Sessions
from sayso.adapters.http.console.sign_in import SignIn
from sayso.core.people import Person


async def session_of(bot, who, *, name="", groups=()):
    """The value of the cookie, for a verified address or a Slack id. `groups` is the provider's claim."""
    person = Person(id=who, name=name, email=who if "@" in who else None)
    return await Sessions(bot.runtime, bot.runtime.limits).begin(person, groups=groups)


async def signed_in(bot, who, **claims):
    """The headers that this person's browser sends. Their role comes from the bot's settings."""
    return {"Cookie": f"{COOKIE}={await session_of(bot, who, **claims)}", "Origin": bot.url}


async def sign_in_browser(context, bot, who, **claims):
    """Give a Playwright context this person's session."""
    await context.add_cookies(
        [{"name": COOKIE, "value": await session_of(bot, who, **claims), "url": bot.url}]
    )


def session_in(bot, response):
    """The headers that a browser sends after this response has signed it in."""
    return {"Cookie": f"{COOKIE}={response.cookies[COOKIE].value}", "Origin": bot.url}


async def visitor(bot, headers):
    """Who the console takes these headers for, or None."""
    request = make_mocked_request("GET", "/console", headers=headers, app=bot.app)
    return await SignIn(bot.runtime, bot.runtime.limits, Frame(bot.runtime)).visitor(request)
