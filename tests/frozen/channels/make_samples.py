"""`python -m tests.frozen.channels.make_samples NAME CHECKOUT COMMIT` stores new samples in the folder NAME.

The code in the folder CHECKOUT makes them, with its own Slack and email channels, and COMMIT is noted as
their source. To get such a folder: `git archive COMMIT | tar -x -C CHECKOUT`. A sample is never edited.

Each store gets two files. `STORE.gz` is its dump. `STORE.outside.gz` is JSON: what Slack and the mailboxes
held, and the store's index entries in plain text.
"""

import asyncio
import json
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import sayso
from sayso.adapters.sandbox import SlackStandIn
from tests.frozen import dumps
from tests.frozen.channels import app
from tests.frozen.checkouts import in_checkout
from tests.support import mail_client
from tests.support.model_server import ModelServer
from tests.support.office import CUSTOMER, MANAGER
from tests.support.redis_server import RedisServer
from tests.support.workspace import CHANNEL, furnish

HERE = Path(__file__).resolve().parent
MESSAGE_FIELDS = ("channel", "ts", "thread_ts", "user", "from_bot", "text", "blocks", "metadata")


async def leave_slack_work(shop):
    """Return the `ts` of the message that began each case, and of the last that the bot posted for it."""
    slack, cases = shop.slack, {}

    async def ask(name, text, by="UASK", card_in=CHANNEL):
        root = await shop.say(by, CHANNEL, f"<@{slack.bot_user_id}> {text}")
        post = slack.messages(card_in)[-1]
        assert post.from_bot, post
        assert post.ts > root.ts, post
        cases[name] = {"root": root.ts, "post": post.ts}

    await ask("in thread", "coupon $20")
    await ask("post_to", "refund $30", card_in="CLEADS")
    await ask("edit", "credit $40")
    await ask("dm copy", "waive $50", by="UGUEST", card_in=slack.dm("ULEAD"))
    await ask("question", "Ask the lead.", by="UGUEST", card_in=slack.dm("ULEAD"))
    await ask("home", "upgrade $60")
    for order in ("A1", "A2"):
        await shop.say("UASK", slack.dm("UASK"), f"I placed order {order}.")
    assert await slack.open_home("ULEAD2")
    await slack.until(lambda: slack.home("ULEAD2"))

    # The clock stands still, so the bot never comes to look for these two.
    slack.lose_reply("chat.postMessage")
    await ask("unsure answer", "Hello.")
    slack.lose_reply("chat.postMessage")
    await ask("unsure card", "coupon $70")
    assert sum(call.error == "reply_lost" for call in slack.calls) == 2
    assert not any(call.arguments.get("include_all_metadata") for call in slack.calls)
    return cases


async def leave_mail_work(shop):
    """Return the mail that began each case, and the one that the bot sent for it."""
    cases = {}

    async def write(name, raw, answered_to):
        (sent,) = (mail for mail in await shop.mail(raw) if mail.recipients == [answered_to])
        cases[name] = {"received": raw.decode(), "sent": sent.raw.decode()}

    await write("token", shop.office.letter("discount $80", subject="Late"), MANAGER)
    await write("in-reply-to", shop.office.letter("discount $90", subject="Broken"), MANAGER)
    await write("verified", shop.office.letter("I placed order B1."), CUSTOMER)
    await write("unverified", mail_client.write("I placed order C1.", sender=app.STRANGER), app.STRANGER)
    return cases


async def leave_work(settings):
    """Run the bot until it has open work of each kind, and return what the world outside it holds."""
    async with SlackStandIn(rate_limits=False) as slack, ModelServer() as model:
        furnish(slack)
        app.add_channels(slack)
        ticks = count(1)
        slack.next_ts = lambda: f"{app.START.timestamp():.0f}.{next(ticks):06}"
        async with app.running(slack, model, settings) as shop:
            mails, posts = await leave_mail_work(shop), await leave_slack_work(shop)
            assert shop.ran == []
            store = shop.bot.runtime.store
            keys = [*await store.keys("slack:"), *await store.keys("email:")]
            index = {key: await store.get(key) for key in sorted(keys)}
        messages = [message for channel in slack.channels for message in slack.messages(channel)]
        return {
            "posts": posts,
            "mails": mails,
            "messages": [{field: getattr(each, field) for field in MESSAGE_FIELDS} for each in messages],
            "home": slack.home("ULEAD2").blocks,
            "index": index,
        }


def write(name, commit):
    """Store what the code that this process has imported makes."""
    assert Path(sayso.__file__).is_relative_to(Path.cwd()), f"Not the checkout's code: {sayso.__file__}"
    (HERE / name).mkdir()
    for store in app.STORES:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            server = stack.enter_context(RedisServer(folder / "redis")) if store == "redis" else None
            outside = asyncio.run(leave_work(app.store_settings(store, folder, server)))
            dump = dumps.dump_redis(server.client) if server else dumps.dump_sqlite(folder / "sayso.db")
        dumps.save(HERE / name / f"{store}.gz", dump)
        dumps.save(HERE / name / f"{store}.outside.gz", json.dumps({"made_by": commit, **outside}, indent=1))


if __name__ == "__main__":
    in_checkout(__file__, write)
