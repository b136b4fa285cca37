"""Send an answer one part at a time: its text, in a stream's place or as posts, and then its files."""

from dataclasses import replace
from functools import partial

from sayso.adapters.slack import feedback, uploads
from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.adapters.slack.directory import Directory
from sayso.adapters.slack.kit import shorten
from sayso.adapters.slack.links import has_link
from sayso.adapters.slack.markdown import defuse, escape, split
from sayso.adapters.slack.posting import Poster
from sayso.adapters.slack.screen import SlackScreen
from sayso.core.context.messages import Attachment
from sayso.core.delivery.outbox import Answer, Delivery
from sayso.core.thread import Thread
from sayso.runtime.adapter import Sent
from sayso.runtime.runtime import Runtime

_NOTIFICATION_BYTES = 3_900


class Answers:
    def __init__(self, runtime: Runtime, api: SlackApi, directory: Directory, poster: Poster) -> None:
        self._runtime = runtime
        self._api = api
        self._directory = directory
        self._poster = poster

    async def send(
        self, thread: Thread, delivery: Delivery, answer: Answer, screen: SlackScreen | None
    ) -> Sent:
        texts = split(answer.text)
        parts: list[str | Attachment] = [*texts, *answer.files]
        part, more = parts[delivery.part], delivery.part + 1 < len(parts)
        if isinstance(part, Attachment):
            return replace(await self._file(thread, delivery, part), more=more)
        # Defused after splitting, because a cut can itself put a token at the start of a word.
        blocks = [{"type": "markdown", "text": defuse(part)}]
        if answer.attempt and not answer.interim and delivery.part == len(texts) - 1:
            blocks.append(feedback.block(thread.id, answer.attempt))
        fields = {"text": shorten(escape(part), _NOTIFICATION_BYTES), "blocks": blocks}
        # Only a post can tell Slack not to fetch a link.
        if screen and (ts := await screen.finish(delivery, answer, None if has_link(part) else fields)):
            return Sent(f"{delivery.place.channel}:{ts}", more=more)
        return replace(await self._post(thread, delivery, part, fields), more=more)

    async def _post(self, thread: Thread, delivery: Delivery, part: str, fields: Json) -> Sent:
        return await self._poster.first_taken(
            partial(self._poster.post, thread.id, delivery),
            fields,
            (
                {"markdown_text": defuse(part)},
                "An answer whose blocks Slack refuses is posted without feedback buttons.",
            ),
            ({"text": escape(part)}, "An answer that Slack cannot render is posted as plain text."),
        )

    async def _file(self, thread: Thread, delivery: Delivery, file: Attachment) -> Sent:
        try:
            place = await self._directory.resolve(delivery.place)
            await uploads.upload(self._runtime, self._api, thread, replace(delivery, place=place), file)
        except SlackError as error:
            if error.fault != "refused" or error.lacks_parent:
                raise
            self._api.advise(f"{error} A file that cannot be sent is named instead.")
            words = escape(f"I could not attach {shorten(file.name, 200)}.")
            return await self._poster.post(thread.id, delivery, {"text": words, "mrkdwn": False})
        return Sent()
