"""Check that this process could go on with the store's signed record."""

from contextlib import suppress

from sayso.adapters.app import stores
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Findings, failed, ok, warning
from sayso.errors import SetupError
from sayso.records.signed.chain import last_block
from sayso.store.protocol import StoreUnavailable


async def record(app: LoadedApp, settings: Settings) -> Findings:
    signer, last = stores.signer_of(settings), None
    if stores.has_store(settings):
        with suppress(SetupError, StoreUnavailable):  # The store's own check reports that.
            async with stores.open_store(settings) as opened:
                last = await last_block(opened)
    if signer is None:
        if last or settings.audit_checkpoint:
            yield failed("The record is meant to be signed, and nothing would be: set SAYSO_AUDIT_KEY.")
        return
    if last and last.key not in signer.public_keys:
        yield failed("The record is signed by another key: add that to SAYSO_AUDIT_KEY, after a comma.")
    else:
        yield ok(f"The record is signed. Its public key is {signer.public_keys[0]}.")
    if not settings.audit_checkpoint:
        yield warning("A rollback of the whole store would not show: set SAYSO_AUDIT_CHECKPOINT.")
