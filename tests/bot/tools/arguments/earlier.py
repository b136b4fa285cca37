"""Tools whose requests release 41d4d34 left open in `earlier.sql.gz`, when it ran this file."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any
from unittest import mock
from uuid import UUID, uuid4

from pydantic import AfterValidator, BaseModel, Field

from sayso import Agent, Approval, tool
from sayso.store.sqlite import SqliteStore
from sayso.testing import Call, Harness
from tests.frozen import dumps
from tests.frozen.app import do, obey

SAMPLE = Path(__file__).with_name("earlier.sql.gz")
asking = tool(approval=Approval(editable=["note"]))


class Payment(BaseModel):
    amount: float = Field(0, exclude=True)


class Order(BaseModel):
    item: str = Field(validation_alias="sku")
    key: UUID = Field(default_factory=uuid4)


class Patch(BaseModel):
    name: str | None = None
    phone: str | None = None


@asking
def pay(payment: Payment, note: str = "") -> None: ...


@asking
def refund(amount: Annotated[int, AfterValidator(lambda dollars: dollars * 100)], note: str = "") -> None: ...


@asking
def order(order: Order, note: str = "") -> None: ...


@asking
def update(patch: Patch, note: str = "") -> dict[str, Any]:
    return patch.model_dump(exclude_unset=True)


def _send(tenant: str, note: str = "") -> str:
    return tenant


send = partial(_send, tenant="north")
send.__name__ = "send"

AGENT = Agent("desk", tools=[pay, refund, order, update, asking(send)])
CALLS = {
    "excluded": Call("pay", payment={"amount": 900}),
    "validated": Call("refund", amount=25),
    "validated, edited": Call("refund", amount=25),
    "validated, edited, done": Call("refund", amount=25),
    "generated": Call("order", order={"sku": "A1"}),
    "patch": Call("update", patch={"name": "Acme"}),
    "bound": Call("send"),
    "bound, edited": Call("send"),
    "overridden": Call("send", tenant="south"),
}


def harness(location):
    with mock.patch.object(SqliteStore, "open", mock.Mock(return_value=SqliteStore.open(location))):
        return Harness(AGENT, script=obey)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        with harness(Path(folder, "sayso.db")) as h:
            for name, call in CALLS.items():
                h.new_thread()
                h.say(name)
                do(h, call)
                if "edited" in name:
                    h.edit({"note": "earlier"})
                if "done" in name:
                    h.approve()
        dumps.save(SAMPLE, dumps.dump_sqlite(Path(folder, "sayso.db")))
