"""Outages of the harness's channel, which last until the test ends them."""

from sayso.channels.protocol import ChannelError

DOWN = "The service is down."


class Outage:
    """Fails the calls to one of the channel's methods for which `when` holds."""

    def __init__(self, harness, method, when=lambda *arguments: True, *, fault="not_sent", after=False):
        self.is_on = True
        channel = harness._deployment.channel
        working = getattr(channel, method)

        async def call(*arguments):
            if not (self.is_on and when(*arguments)):
                return await working(*arguments)
            if after:
                await working(*arguments)
            raise ChannelError(fault, DOWN)

        setattr(channel, method, call)

    def end(self):
        self.is_on = False


def look_up_fails(harness, *names):
    return Outage(harness, "identify", lambda event, by: event.author.id in names)
