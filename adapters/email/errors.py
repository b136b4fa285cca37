"""What can go wrong with a mail or a mail server, sorted by what the caller should do next."""


class Malformed(Exception):
    """A mail that will never be usable. Set it aside."""


class Postponed(Exception):
    """A mail that cannot be judged just now. Go on with other mail, and come back to it."""


class ServerError(Exception):
    """A mail or token server did not do what was asked. The text never holds a secret."""


class TemporaryError(ServerError):
    """A failure after which trying again later may work."""


class PermanentError(ServerError):
    """A failure that will last until a person changes something."""


class LoginRefused(PermanentError):
    """The server did not accept the password or token."""
