"""Every setting, and the checks on it. `make docs` writes the reference from the comments and docstrings."""

import io
import logging
import os
import re
from collections.abc import Mapping
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from dotenv.parser import Binding, parse_stream
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from sayso.adapters.app.roles import bare_groups_in, groups_in, role_entries
from sayso.core.context.messages import Api
from sayso.decoding import read_settings
from sayso.errors import SetupError
from sayso.loopback import is_private
from sayso.runtime.limits import Limits
from sayso.tools.approval import approver_list
from sayso.tools.durations import duration
from sayso.tools.phones import e164

log = logging.getLogger("sayso")

_NAME = re.compile(r"[\w.-]+", re.ASCII)
_MISREAD_LINES = {
    r"[\u200b\u2060\ufeff]": "it has an invisible character, so type it again",
    r"^[^=]*=\s*[\u2018-\u201e].*[\u2018-\u201e]\s*(#.*)?$": "use straight quotes, not curly ones",
    r'^[^=]*=\s*"(\w:|\.\.?)(?=\\)(\\?[^"\\]|\\\\)*\\[abfnrtv]': "leave a Windows path unquoted",
}
"""Signs that an entry of `.env` gives a value that nobody meant, each with its remedy."""
_DIGITS = "write it in plain digits, with no unit and nothing between the thousands"
_MESSAGES = {"int_parsing": f"{_DIGITS}, such as 3000", "float_parsing": f"{_DIGITS}, such as 1200.5"}
_SLACK_CHANNEL = re.compile(r"#.+|[CG][A-Z0-9]{8,}")
_UNPREFIXED = (
    "slack_",
    "openai_",
    "anthropic_",
    "redis_url",
    "email_",
    "smtp_",
    "imap_",
    "twilio_",
    "sms_",
    "host",
    "port",
    "dyno",
)
_REDIS_SCHEMES = [f"redis{tls}{shape}" for tls in ("", "s") for shape in ("", "+sentinel", "+cluster")]
_FURTHER_SENTINELS = re.compile(r"^(\w+\+sentinel://(?:[^/?]*@)?[^/?@,]*),[^/?@]*(?=[/?]|$)")
"""Matches a Sentinel URL's hosts after the first, since `urlsplit` reads only one."""


def _variable(field: str) -> str:
    return field.upper() if field.startswith(_UNPREFIXED) else f"SAYSO_{field.upper()}"


def _url(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        try:
            parts = urlsplit(_FURTHER_SENTINELS.sub(r"\1", url))
            valid = parts.scheme in schemes and (parts.scheme == "unix" or parts.hostname) and parts.port != 0
        except ValueError:  # Its message can quote a password.
            valid = False
        if not valid:
            raise ValueError(f"write it as {schemes[0]}://host:port, percent-encoding any password")
        return url

    return AfterValidator(check)


def _postgres_url(url: str) -> str:
    """Check only the scheme. The driver reads the rest, which may name several hosts or a socket."""
    if not re.match(r"postgres(ql)?(\+\w+)?://", url):
        raise ValueError("write it as postgres://user:password@host:port/database")
    return url


def private_url(url: str) -> str:
    if not re.fullmatch(r"https?://[!-~]+", url) or not is_private(url):
        raise ValueError("it must begin with https://")
    return url


def _with_trailing_slash(url: str) -> str:
    return url.rstrip("/") + "/"


def _at_home(path: Path) -> Path:
    """Expand `~`, as a shell would. A path that exists as it is written may hold data, so it is kept."""
    return path if os.path.exists(path) else Path(os.path.expanduser(path))  # noqa: PTH110, PTH111 (these never raise)


def _header_safe(secret: str) -> str:
    if not re.fullmatch(r"[ -~]+", secret):
        raise ValueError("it holds a character that no key has, so copy it again")
    return secret


def _senders(text: str) -> tuple[str, ...]:
    entries = tuple(filter(None, (entry.strip().lower() for entry in text.split(","))))
    for entry in entries:
        if entry != "*" and not re.fullmatch(r"[^\s@<>*]*@[^\s@<>*]+", entry):
            raise ValueError(f"write {entry!r} as an address or as @domain, with commas between")
    return entries


def _not_everyone(entries: tuple[str, ...]) -> tuple[str, ...]:
    if "*" in entries:
        raise ValueError("it cannot be everyone, so list addresses or @domains")
    return entries


def _teams(text: str) -> tuple[str, ...]:
    entries = tuple(text.upper().replace(",", " ").split())
    for entry in entries:
        if not re.fullmatch(r"[TE][A-Z0-9_]+", entry):
            raise ValueError(f"{entry!r} is no workspace id (T012AB3CD) or organisation id (E012AB3CD)")
    return entries


def _address_owners(text: str) -> dict[str, str]:
    """Parse SLACK_ADDRESSES into each email address and the id of the Slack user who owns it."""
    owners: dict[str, str] = {}
    for entry in filter(None, map(str.strip, text.split(","))):
        pair = re.fullmatch(r"([^\s@<>]+@[^\s@<>=]+) *= *([UW][A-Z0-9_]+)", entry)
        if not pair:
            raise ValueError(f"write {entry!r} as name@example.com=U012AB3CD, with commas between")
        if owners.setdefault(pair[1].lower(), pair[2]) != pair[2]:
            raise ValueError(f"{pair[1]} is given to two users, so remove one")
    return owners


def _one_address(address: str) -> str:
    if not re.fullmatch(r"[\w.=-]{1,37}@[\w.-]+", address, re.ASCII):
        raise ValueError("write it as name@example.com, with no + and at most 37 characters before the @")
    return address.lower()


def _numbers(text: str) -> tuple[str, ...]:
    entries = filter(None, map(str.strip, text.split(",")))
    return tuple(entry if entry == "*" else e164(entry) for entry in entries)


def _account_sid(sid: str) -> str:
    if not re.fullmatch(r"AC[0-9a-fA-F]{32}", sid):
        raise ValueError("copy the Account SID from Twilio's console, which is AC and 32 more characters")
    return sid


Approvers = Annotated[tuple[str, ...], BeforeValidator(approver_list)]
Holders = Annotated[tuple[str, ...], BeforeValidator(role_entries)]
Senders = Annotated[tuple[str, ...], BeforeValidator(_senders)]
Secret = Annotated[Annotated[str, AfterValidator(_header_safe)] | None, Field(repr=False)]
Folder = Annotated[Path, AfterValidator(_at_home)]
WebUrl = Annotated[str, _url("https", "http")]


class Settings(Limits):
    model_config = ConfigDict(alias_generator=_variable, frozen=True, allow_inf_nan=False)

    # The app
    app: str | None = None
    """The app, when the command names none: a `.py` or `.toml` file, or `module:name`. By default it is
    `./sayso.toml`, or else the built-in assistant. `sayso dev` falls back on the support example."""
    approvers: Approvers = ()
    """Who approves when a tool names nobody: Slack user ids, `@group` handles and addresses. By default,
    whoever asked does."""
    operators: Holders = ()
    """Who may read and steer everything in the console, and halt all actions there or in Slack: addresses,
    `@domain`s, groups or Slack user ids. An `@` entry with a dot is a domain, without its subdomains. Write a
    provider's group in lower case if it could pass for a Slack id. The Home tab cannot see a provider's
    groups."""
    auditors: Holders = ()
    """Who may read everything in the console, in the same form."""
    log_level: Annotated[Literal["DEBUG", "INFO", "WARNING", "ERROR"], BeforeValidator(str.upper)] = "INFO"
    """`DEBUG`, `INFO`, `WARNING` or `ERROR`."""
    log_format: Annotated[Literal["text", "json"], BeforeValidator(str.lower)] = "text"
    """`json` writes one object a line."""

    # Slack: see docs/guides/slack.md.
    slack_bot_token: Secret = None
    """The `xoxb-` token. `sayso run` needs it unless the bot has another way in: email, SMS, an API or admin
    token, a sign-in provider, a trigger or an adapter."""
    slack_app_token: Secret = None
    """The `xapp-` token. It turns on Socket Mode."""
    slack_signing_secret: Secret = None
    """Turns on `POST /slack/events`. A process that listens needs this or the app token."""
    slack_api_url: Annotated[WebUrl, AfterValidator(_with_trailing_slash)] = "https://slack.com/api/"
    """The Web API's address."""
    slack_streaming: bool = True
    """Set it to `false` to post each answer whole."""
    slack_member_teams: Annotated[tuple[str, ...], BeforeValidator(_teams)] = ()
    """On Enterprise Grid, the sister workspaces (`T…`) or the whole organisation (`E…`) whose people are
    members too."""
    slack_addresses: Annotated[dict[str, str], BeforeValidator(_address_owners)] = {}  # noqa: RUF012 (it is copied)
    """Which Slack user owns an address that Slack has not confirmed, as with SSO:
    `lead@example.com=U012AB3CD`."""

    # Email: see docs/guides/email.md.
    email_address: Annotated[str, AfterValidator(_one_address)] | None = None
    """The bot's address. It turns email on."""
    smtp_url: str | None = Field(default=None, repr=False)
    """`smtps://USER:PASSWORD@HOST`, or `smtp://`, which must offer STARTTLS except on loopback."""
    imap_url: str | None = Field(default=None, repr=False)
    """`imaps://USER:PASSWORD@HOST/FOLDER`. A process that listens needs this or the inbound token."""
    email_inbound_token: Secret = None
    """Turns on `POST /email/inbound`."""
    email_allow: Senders = ()
    """Who may write: addresses and `@domain`s, or `*` for anyone."""
    email_members: Annotated[Senders, AfterValidator(_not_everyone)] = ()
    """Who counts as a member once authenticated: addresses and `@domain`s. They may write."""
    email_relays: Annotated[Senders, AfterValidator(_not_everyone)] = ()
    """Senders that pass on other people's words, such as a contact form or a help desk: addresses and
    `@domain`s. Their mail is always an outsider's."""
    email_auth: str = "dkim"
    """How a sender is authenticated: `dkim`, `header:AUTHSERV_ID` or `off`."""
    email_plus_addressing: bool = True
    """Set it to `false` if the mailbox does not receive `bot+anything@`."""
    email_behind_list: bool = False
    """Set it to `true` if people write to a group or an alias that forwards to the bot."""
    email_draft_approvers: Approvers = ()
    """Holds each answer as a draft until one of these approves it."""
    email_draft_post_to: str | None = None
    """The Slack channel for those drafts."""
    email_oauth_token_url: WebUrl | None = None
    """Turns on XOAUTH2 for SMTP and IMAP."""
    email_oauth_client_id: str | None = None
    """The OAuth client."""
    email_oauth_client_secret: Secret = None
    """Its secret."""
    email_oauth_refresh_token: Secret = None
    """Without one, the client-credentials grant is used."""
    email_oauth_scope: str | None = None
    """The scope to ask for."""
    email_bytes: int = Field(default=25 * 2**20, gt=0, le=25 * 2**20)
    """The size of one incoming mail. It can only be lowered."""
    email_sends_per_hour: PositiveInt = 20
    """The most mails to send in one thread. The other caps on mail scale with it."""

    # SMS: see docs/guides/sms.md.
    twilio_account_sid: Annotated[str, AfterValidator(_account_sid)] | None = None
    """The account that has the number."""
    twilio_auth_token: Secret = None
    """Its auth token. An API key will not do, since it signs no webhook."""
    twilio_webhook_secret: Secret = None
    """The secret of a shared key, if Twilio signs your webhooks with one."""
    twilio_api_url: Annotated[WebUrl, AfterValidator(private_url)] = "https://api.twilio.com"
    """Where Twilio's API is."""
    sms_number: Annotated[str, AfterValidator(e164)] | None = None
    """The bot's Twilio number. It turns SMS on."""
    sms_allow: Annotated[tuple[str, ...], BeforeValidator(_numbers)] = ()
    """Who may talk to the bot: phone numbers, or `*` for anyone."""
    sms_sends_per_hour: PositiveInt = 20
    """The most replies to send to one number. The other caps on texts scale with it."""

    # The model: see docs/guides/models.md.
    openai_api_key: Secret = None
    """The endpoint's key. A worker needs this or a base URL."""
    openai_base_url: WebUrl | None = None
    """Another endpoint that is compatible with OpenAI's, usually ending in `/v1`. A login in the URL is sent
    in place of the API key."""
    anthropic_api_key: Secret = None
    """The key for Anthropic's Messages API."""
    anthropic_base_url: WebUrl | None = None
    """Another endpoint of the Messages API."""
    model: str | None = None
    """The model, unless the agent names its own. By default it is `gpt-6.1-terra`, or `claude-sonnet-5-5` on
    the Messages API."""
    model_api: Annotated[Api, BeforeValidator(str.lower)] | None = None
    """`chat`, `responses` or `messages`. By default it follows from the endpoint's address."""
    fallback_model: str | None = None
    """The model that takes over while the first is down."""
    fallback_model_api: Annotated[Api, BeforeValidator(str.lower)] | None = None
    """The fallback model's API. By default it follows from the endpoint's address."""
    fallback_base_url: WebUrl | None = None
    """The fallback model's endpoint. By default it is the first model's."""
    fallback_api_key: Secret = None
    """The fallback model's key. At the same endpoint, it is by default the first model's."""

    # The store: see docs/guides/deploying.md.
    redis_url: Annotated[Annotated[str, _url(*_REDIS_SCHEMES, "unix")] | None, Field(repr=False)] = None
    """A `redis://`, `rediss://` or `unix://` URL, or one for Sentinel or a Cluster. Percent-encode the
    password. With neither this nor `SAYSO_DATABASE_URL`, the store is SQLite."""
    redis_url_options: str = ""
    """Query options to add to that URL, where the platform owns it: `?ssl_cert_reqs=none`, for example."""
    redis_replicas: int = Field(default=0, ge=0)
    """How many replicas must have an event before it counts as stored. Set it wherever a replica can be
    promoted."""
    database_url: Annotated[Annotated[str, AfterValidator(_postgres_url)] | None, Field(repr=False)] = None
    """A `postgres://` URL. Postgres is then the store, and `REDIS_URL` is not used."""
    data: Folder = Path(".sayso")
    """SQLite's folder."""
    retention: Annotated[timedelta, BeforeValidator(duration)] | None = None
    """How long a finished thread is kept, such as `90d`. By default it is kept for ever."""
    archive: Folder | None = None
    """A folder. Threads past their retention are saved there before they are deleted."""
    encryption_key: Secret = None
    """Encrypts what is stored. While you rotate keys, it is a list, newest first."""
    audit_key: Secret = None
    """Signs the record. It is a random string of at least 32 characters, or a list of them, newest first."""
    audit_checkpoint: str | None = None
    """Where the signed record's checkpoints go: a file's path, or a Slack channel such as `#audit`."""

    # The server: see docs/guides/deploying.md.
    dyno: str | None = None
    """Set by Heroku, whose router cannot reach loopback. It changes two defaults here, and makes `sayso run`
    refuse SQLite."""
    host: str = Field(default_factory=lambda read: "0.0.0.0" if read.get("dyno") else "127.0.0.1")
    """The address to listen on. On Heroku the default is `0.0.0.0`."""
    port: int = Field(default=3000, ge=0, le=65535)
    """The port to listen on. A `--role worker` process listens only if this is set."""
    public_url: WebUrl | None = None
    """Where others reach the server. `ctx.callback_url` and sign-in links start with it. By default it is
    made from `HOST` and `PORT`."""
    api_token: Secret = None
    """Lets a program launch threads and ask for approvals. It must differ from the admin token."""
    admin_token: Secret = None
    """Reads and operates everything, decides as one voter, and opens the console and the metrics."""
    admin_votes: bool = True
    """With `false`, the admin token and the command line cannot decide a request, so every vote is a named
    person's. They can still undo and steer. Give every worker the same value."""
    metrics_token: Secret = None
    """Opens `/metrics`, and nothing else."""
    wrong_tokens: PositiveInt = 20
    """How many different wrong tokens one client may send in ten minutes, and how many addresses it may ask a
    sign-in link for. It is counted over all routes and processes. A client is an IPv4 address or an IPv6
    /64."""
    proxies: int = Field(default_factory=lambda read: 1 if read.get("dyno") else 0, ge=0)
    """How many proxies in front of the server add to `X-Forwarded-For`. It tells clients apart for
    `SAYSO_WRONG_TOKENS`. On Heroku the default is 1. Behind a proxy that sends no such header, everyone is
    one client."""
    oidc_issuer: Annotated[WebUrl, AfterValidator(private_url)] | None = None
    """The OpenID Connect provider through which people sign in to the console, such as
    `https://slack.com`."""
    oidc_client_id: str | None = None
    """Sayso's client id at that provider."""
    oidc_client_secret: Secret = None
    """That client's secret."""
    http_body_bytes: PositiveInt = 1_000_000
    """The size of an HTTP request's body."""
    http_read_timeout: PositiveFloat = 30.0
    """Seconds in which a request's headers and body must arrive. Neither timeout cuts a request that has
    arrived whole, such as a long poll."""
    http_idle_timeout: PositiveFloat = 75.0
    """Seconds for which an idle connection stays open."""
    json_depth: int = Field(default=64, ge=4, le=128)
    """How deeply the JSON in such a body may be nested."""
    request_events_url: Annotated[WebUrl | None, Field(repr=False)] = None
    """Gets a signed POST whenever a request opens or closes."""
    request_events_secret: Secret = None
    """The secret that signs it."""

    @classmethod
    def read(cls, environment: Mapping[str, str]) -> Self:
        """Validate environment variables, or raise `SetupError`. An empty variable counts as unset."""
        given: dict[str, Any] = {name: value.strip() for name, value in environment.items() if value.strip()}
        if "REDIS_URL" in given and (options := given.get("REDIS_URL_OPTIONS", "").lstrip("?&")):
            given["REDIS_URL"] += ("&" if "?" in given["REDIS_URL"] else "?") + options
        if "SAYSO_API_TOKEN" in given and given["SAYSO_API_TOKEN"] == given.get("SAYSO_ADMIN_TOKEN"):
            raise SetupError("SAYSO_API_TOKEN is the admin token too, so an asker could decide: change one.")
        others = (given.get("SAYSO_API_TOKEN"), given.get("SAYSO_ADMIN_TOKEN"))
        if "SAYSO_METRICS_TOKEN" in given and given["SAYSO_METRICS_TOKEN"] in others:
            raise SetupError("SAYSO_METRICS_TOKEN is another token too, so it would open more: change one.")
        try:
            settings = cls.model_validate(given)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            problem = first["msg"].removeprefix("Value error, ").replace("Input should be", "set it to")
            problem = _MESSAGES.get(first["type"], problem)
            raise SetupError(f"{first['loc'][0]} is wrong: {problem.rstrip('.')}.") from None
        for field, value in settings:
            # Pydantic takes 2.000 for 2, and in much of the world it is two thousand.
            if isinstance(value, int) and given.get(_variable(field), "").endswith(".000"):
                raise SetupError(f"{_variable(field)} is wrong: {_MESSAGES['int_parsing']}.")
        for field in ("operators", "auditors"):
            if not settings.oidc_issuer and (names := bare_groups_in(getattr(settings, field))):
                raise SetupError(
                    f"{_variable(field)} is wrong: write {names[0]!r} as an address, @domain, @group or "
                    "Slack user id, with commas between."
                )
        return settings

    @property
    def store(self) -> Literal["Postgres", "Redis", "SQLite"]:
        """Postgres comes first: its variable is Sayso's alone, and REDIS_URL may be for an app's tools."""
        return "Postgres" if self.database_url else "Redis" if self.redis_url else "SQLite"

    @property
    def server_url(self) -> str:
        return self.public_url or f"http://{self.host}:{self.port}"

    @property
    def uses_oidc(self) -> bool:
        return bool(self.oidc_issuer or self.oidc_client_id or self.oidc_client_secret)

    def require_oidc(self) -> None:
        for field in ("oidc_issuer", "oidc_client_id", "oidc_client_secret"):
            if not getattr(self, field):
                raise SetupError(
                    f"{_variable(field)} is not set: set all three SAYSO_OIDC_ settings, or none."
                )

    @property
    def signs_in_with_slack(self) -> bool:
        return urlsplit(self.oidc_issuer or "").hostname == "slack.com"

    @property
    def sends_sign_in_links(self) -> bool:
        """Whether people sign in by a link in Slack. A public address alone does not turn it on."""
        has_role = self.operators or self.auditors
        return bool(has_role and self.public_url and self.slack_bot_token and not self.uses_oidc)

    @property
    def has_console(self) -> bool:
        return bool(self.admin_token or self.uses_oidc or self.sends_sign_in_links)

    @property
    def roles_name_groups(self) -> bool:
        entries = self.operators + self.auditors
        return bool(groups_in(entries) or bare_groups_in(entries))

    @property
    def checkpoint_file(self) -> Path | None:
        """Where checkpoints go, unless that is a Slack channel."""
        place = self.audit_checkpoint
        return _at_home(Path(place)) if place and not _SLACK_CHANNEL.fullmatch(place) else None

    @property
    def uses_slack(self) -> bool:
        """Whether to start Slack. It is the default, unless only another way in is set up."""
        slack = self.slack_bot_token or self.slack_app_token or self.slack_signing_secret
        others = self.uses_email or self.uses_sms or self.api_token or self.admin_token or self.uses_oidc
        return bool(slack) or not others

    def is_own_token(self, token: str) -> bool:
        return token in (self.api_token, self.admin_token, self.metrics_token)

    @property
    def uses_email(self) -> bool:
        return bool(self.email_address or self.smtp_url or self.imap_url or self.email_inbound_token)

    @property
    def uses_sms(self) -> bool:
        """Twilio's own settings do not turn it on, for an app may have them for its tools."""
        return bool(self.sms_number or self.sms_allow)

    def require_slack(self, *, listening: bool) -> None:
        self.require_bot_token()
        if listening:
            self.require_slack_events()

    def require_bot_token(self) -> None:
        bot, app = self.slack_bot_token or "", self.slack_app_token or ""
        if bot.startswith("xapp-") and app.startswith("xoxb-"):
            raise SetupError(
                "SLACK_BOT_TOKEN and SLACK_APP_TOKEN are swapped: the bot token starts with xoxb-."
            )
        if not bot.startswith("xoxb-"):
            problem = "is not a bot token" if bot else "is not set"
            raise SetupError(
                f"SLACK_BOT_TOKEN {problem}: copy the xoxb- token from OAuth & Permissions in Slack."
            )

    def require_slack_events(self) -> None:
        app, secret = self.slack_app_token or "", self.slack_signing_secret or ""
        if app and not app.startswith("xapp-"):
            raise SetupError(
                "SLACK_APP_TOKEN is not an app-level token: copy the xapp- one from Basic Information."
            )
        if secret.startswith(("xapp-", "xox")):
            raise SetupError("SLACK_SIGNING_SECRET holds a token: copy the secret from Basic Information.")
        if not app and not secret:
            raise SetupError("Set SLACK_APP_TOKEN for Socket Mode, or SLACK_SIGNING_SECRET for HTTP.")


def read_dotenv(path: Path) -> dict[str, str]:
    """Read the file as editors really save it: with a BOM, as UTF-16, with CRLF, quotes or `export`."""
    values = {}
    for entry in parse_stream(io.StringIO(decode_file(path))):
        remedies = (
            remedy for sign, remedy in _MISREAD_LINES.items() if re.search(sign, entry.original.string)
        )
        # The line is not quoted, for it may well be a secret.
        if entry.error or (entry.key and (entry.value is None or not _NAME.fullmatch(entry.key))):
            remedy = next(remedies, "write NAME=value, and close any quote")
            raise SetupError(f"Line {_line_of(entry)} of {path} cannot be read: {remedy}.")
        if entry.key and entry.value:
            values[entry.key] = entry.value
            for remedy in remedies:  # An app may mean just this value, so it is not refused.
                log.warning("Line %d of %s may not give what you meant: %s.", _line_of(entry), path, remedy)
    return values


def decode_file(path: Path) -> str:
    try:
        return read_settings(path) if path.is_file() else ""
    except OSError as error:  # Its folder may not be looked into.
        raise SetupError(f"{path} cannot be read ({error.strerror}): check its permissions.") from None
    except ValueError as error:
        raise SetupError(str(error)) from None


def _line_of(entry: Binding) -> int:
    """Return the line that an entry starts on. The parser's number includes blank lines before it."""
    text = entry.original.string
    return entry.original.line + text.removesuffix(text.lstrip()).count("\n")


def load_settings() -> Settings:
    """Put `.env` into the environment, where the app can read it too. The real environment wins."""
    if Path(".env.txt").exists() and not Path(".env").exists():  # Notepad adds the .txt.
        log.warning(".env.txt is not read: rename it to .env.")
    known = {_variable(field) for field in Settings.model_fields}
    for name, value in read_dotenv(Path(".env")).items():
        os.environ.setdefault(name, value)
        # Only a near miss is reported, since an app may have variables of its own.
        is_unknown = name.upper().startswith("SAYSO_") and name not in known
        if is_unknown and (close := get_close_matches(name.upper(), known, n=1, cutoff=0.9)):
            log.warning("%s in .env is not a setting. Did you mean %s?", name, close[0])
    return Settings.read(os.environ)
