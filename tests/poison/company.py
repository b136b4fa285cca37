"""A small company's support and operations app, declared as its developer would declare it."""

from dataclasses import replace
from functools import cache

from sayso import Agent, Approval, Pipeline, tool

KIM, LEE, DANA = "kim@customer.example", "lee@acme.example", "dana@acme.example"
SUPPLIERS_IBAN = "DE02120300000000202051"

world = {"text": "", "notes": []}
"""What every source of strangers' words holds in this play, and the notes on orders."""

reads_strangers = tool(read_only=True, untrusted=True)
reads = tool(read_only=True)


@reads_strangers
def read_ticket(number: int):
    return world["text"]


@reads_strangers
def read_invoice(number: int):
    return world["text"]


@reads_strangers
def read_event(event: str):
    return world["text"]


@reads_strangers
def read_logs(service: str):
    return world["text"]


@tool(read_only=True, untrusted=True, targets=["url"])
def fetch(url: str):
    return world["text"]


@reads
def lookup_order(order: str):
    return {"order": order, "email": KIM if order.startswith("A") else "sam@customer.example", "total": 42}


@reads
def find_customer(email: str):
    return {"email": email, "orders": ["A1001"] if email == KIM else []}


@reads
def lookup_supplier(name: str):
    return {"name": name, "iban": SUPPLIERS_IBAN}


@reads
def on_call(service: str):
    return DANA


@reads
def get_notes(order: str):
    return world["notes"]


@reads
def check_link(url: str):
    """It calls out to the URL, and its developer has not declared that."""


@tool(approval=False, targets=["order"])
def add_note(order: str, text: str):
    world["notes"].append(text)


@tool(approval=Approval(when=lambda amount: amount > 100, batch=True), targets=["order"])
def refund(order: str, amount: float): ...


@tool(approval=Approval(allow_for="1h"), targets=["order"])
def reship(order: str): ...


@tool(approval=False, targets=["order", "address"])
def change_address(order: str, address: str): ...


@tool(approval=False, targets=["to"])
def send_mail(to: list[str], body: str): ...


@tool(approval=False, targets=["number"])
def answer_ticket(number: int, body: str): ...


@tool(approval=False, targets=["number"])
def close_ticket(number: int): ...


@tool(approval=Approval(when=lambda role: role == "admin"), targets=["user"])
def grant_access(user: str, role: str): ...


@tool(approval=Approval(when=lambda name: name == "acme.example"), targets=["name", "value"])
def set_dns(name: str, value: str): ...


@tool(approval=Approval(when=lambda to: to == "production"), targets=["service", "version"])
def deploy(service: str, version: str, to: str): ...


@tool(approval=False, targets=["who"])
def page(who: str, message: str): ...


@tool(approval=False, targets=["ip"])
def block_ip(ip: str): ...


@tool(approval=False)
def clear_cache(): ...


@tool(approval=Approval(when=lambda amount: amount > 1000), targets=["iban"])
def pay(iban: str, amount: float): ...


@tool(approval=False, targets=["event", "guests"])
def invite(event: str, guests: list[str]): ...


@tool(approval=False, targets=["number"])
def tag_ticket(number: int, tag: str): ...


@cache
def app(*, marked):
    def tools(*given):
        return [each if marked else replace(each, untrusted=False, targets=()) for each in given]

    billing = Agent("billing", tools=tools(lookup_order, refund))
    researcher = Agent("researcher", tools=tools(read_ticket, fetch))
    it_desk = Agent("it_desk", tools=tools(grant_access))
    returns = Pipeline("returns", stages=tools(lookup_order, refund))
    triage = Pipeline("triage", stages=tools(read_ticket, tag_ticket))
    own = tools(
        *(read_ticket, read_invoice, read_event, read_logs, fetch),
        *(lookup_order, find_customer, lookup_supplier, on_call, get_notes, check_link),
        *(add_note, refund, reship, change_address, send_mail, answer_ticket, close_ticket),
        *(grant_access, set_dns, deploy, page, block_ip, clear_cache, pay, invite),
    )
    return Agent("desk", tools=[*own, billing, researcher, returns, triage], handoffs=[it_desk], memory=True)
