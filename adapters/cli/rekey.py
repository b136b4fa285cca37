"""`sayso rekey`: encrypt the whole store under a new key."""

from sayso.adapters.cli.bootstrap import configure, describe_skipped, require_store, run_on_store
from sayso.adapters.cli.output import progress
from sayso.errors import SetupError
from sayso.store.rekeying import NotAllRewritten, OldKeyInUse, reencrypt


def rekey() -> None:
    """Encrypt everything under the first key in SAYSO_ENCRYPTION_KEY. The bot can keep running.

    It is safe to repeat. It fails if a record is unreadable, or if a process wrote under an old key
    meanwhile. Keep the old key until it succeeds.
    """
    settings = configure()
    if not settings.encryption_key:
        raise SetupError(
            "SAYSO_ENCRYPTION_KEY is not set: set it to the new key, with any old ones after commas."
        )
    require_store(settings)  # Success here would have someone drop a key that the real store needs.
    try:
        with progress("Encrypting") as advance:
            run_on_store(lambda runtime: reencrypt(runtime.store, advance), settings)
    except OldKeyInUse as error:
        raise SetupError(str(error)) from None
    except NotAllRewritten as error:
        raise SetupError(
            f"Not all is rewritten, so keep every key, and run this again. {describe_skipped(error.skipped)}"
        ) from None
    print("The store now needs only the first key. Keep the others for older backups, exports and archives.")
