"""The installed `sayso run` on a real Dovecot, killed at each point from fetch to record."""

import asyncio
import signal

import pytest

from tests.support.mail_dkim import key_record
from tests.support.mail_dovecot import dovecot
from tests.support.mail_sink import smtp_sink
from tests.support.office import CUSTOMER, MANAGER, Office

FAULTS = """
import signal
from sayso.adapters.email import authentication, imap, smtp
from sayso.runtime.runtime import Runtime

async def resolve(name):
    return os.environ["DKIM_RECORD"].encode()

authentication.resolve_txt = resolve

def mortal(owner, name, about=""):
    real = getattr(owner, name)
    step = f"{name} {about}".strip()

    def pass_through(point):
        if Path(point).exists():
            Path(point).unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    async def method(*arguments, **options):
        if about not in repr(arguments):
            return await real(*arguments, **options)
        pass_through(f"before {step}")
        result = await real(*arguments, **options)
        pass_through(f"after {step}")
        Path(f"did {step}").touch()
        return result

    setattr(owner, name, method)

mortal(Runtime, "receive")
mortal(smtp.Sender, "send")
# The sink has a mail before its `send` returns, so a kill after any send could hit the one before.
mortal(smtp.Sender, "send", about="Thank you")
mortal(imap.Reader, "_resume")
"""


@pytest.fixture
async def office(deployment):
    with dovecot(tls=False) as server:
        async with smtp_sink() as sink:
            office = Office(server.mailbox(), sink)
            no_slack = {"SLACK_BOT_TOKEN": "", "SLACK_APP_TOKEN": ""}
            deployment.env |= office.env | no_slack | {"BY": MANAGER, "DKIM_RECORD": key_record().decode()}
            with (deployment.folder / "app.py").open("a") as app:
                app.write(FAULTS)
            yield office


async def reading(deployment):
    await deployment.slack.until((deployment.folder / "did _resume").exists)


async def test_no_kill_loses_a_mail_or_repeats_an_action(deployment, office):
    process = await deployment.start()
    await reading(deployment)

    async def survive(mail, *points):
        nonlocal process
        for point in points:
            (deployment.folder / point).touch()
        office.mailbox.deliver(mail)
        for _ in points:
            assert await process.wait() == -signal.SIGKILL
            process = await deployment.start()

    await survive(office.letter("a $20 coupon"), "before receive", "after receive", "before send")
    request = await office.sink.wait_for(to=MANAGER)
    await office.sink.wait_for(to=CUSTOMER)
    await survive(office.answer(request, "Approve"), "after receive")
    await deployment.slack.until(lambda: any("gave 20" in mail.text for mail in office.sink.to(CUSTOMER)))
    await office.sink.wait_for(2, to=MANAGER)
    await survive(office.answer(office.sink.to(CUSTOMER)[-1], "Thank you"), "after send Thank you")

    def thanked():
        return [mail.message["Message-ID"] for mail in office.sink.mails if "Thank you" in mail.text]

    await deployment.slack.until(lambda: len(thanked()) == 2)
    assert (deployment.coupons, len(set(thanked()))) == ([20], 1)
    assert len({mail.message["Message-ID"] for mail in office.sink.to(CUSTOMER)}) == 3


@pytest.mark.parametrize("deployment", ["redis-git"], indirect=True)
async def test_one_process_reads_and_another_takes_over(deployment, office):
    processes = await asyncio.gather(deployment.start(), deployment.start())
    await reading(deployment)
    (reader,) = (process for process in processes if "now reads the mailbox" in process.log.read_text())
    await deployment.kill(reader)
    office.mailbox.deliver(office.letter("hello"))
    assert "You said: hello" in (await office.sink.wait_for()).text
