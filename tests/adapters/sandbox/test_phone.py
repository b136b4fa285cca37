import re

import pytest
from playwright.async_api import expect

from tests.support.browser import Tab, sayso_dev

APP = '''
from sayso import Agent, Approval, tool

@tool(approval=Approval(by="+1 555 123 0000", sms=True), public=True)
def restart(service: str) -> str:
    """Restart a service."""
    return f"{service} is back"

agent = Agent("ops", tools=[restart])
'''


@pytest.mark.asyncio(loop_scope="session")
async def test_a_customers_text_is_decided_on_the_approvers_phone(browser, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    with sayso_dev(tmp_path, "app.py") as sandbox:
        tab = await Tab.open(browser, sandbox.url)
        await tab.act_as("Customer")
        await tab.visit("Phone")
        await tab.write("restart service=<b>billing</b>")
        await tab.page.get_by_role("link", name="Open the text to +15551230000").click()
        await tab.sees("Service: <b>billing</b>")
        await tab.write(re.search(r"YES \d+", await tab.messages.inner_text())[0])
        await tab.sees("Approved by +15551230000")
        await tab.act_as("Customer")
        await tab.sees("is back")
        await expect(tab.messages).to_contain_text("1 segment")
        assert tab.complaints == []
