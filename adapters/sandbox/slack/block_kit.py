"""The part of Block Kit that the stand-in knows, with Slack's limits. Anything else is refused.

At the end are the shapes that only the agent methods take: a stream's chunks, and suggested prompts.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

BY_TYPE = Field(discriminator="type")
Id = Annotated[str, Field(min_length=1, max_length=255)]
Filled = Annotated[str, Field(min_length=1)]
Number = Annotated[str, Field(pattern=r"^-?\d+(\.\d+)?$")]
TaskStatus = Literal["pending", "in_progress", "complete", "error"]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class PlainText(Strict):
    type: Literal["plain_text"]
    text: Filled
    emoji: bool = True


class Mrkdwn(Strict):
    type: Literal["mrkdwn"]
    text: Filled
    verbatim: bool = False


Text = Annotated[PlainText | Mrkdwn, BY_TYPE]


def up_to(limit: int) -> AfterValidator:
    def check(value: PlainText | Mrkdwn) -> PlainText | Mrkdwn:
        if len(value.text) > limit:
            raise ValueError(f"text must have at most {limit} characters, not {len(value.text)}")
        return value

    return AfterValidator(check)


class Confirm(Strict):
    title: Annotated[PlainText, up_to(100)]
    text: Annotated[Text, up_to(300)]
    confirm: Annotated[PlainText, up_to(30)]
    deny: Annotated[PlainText, up_to(30)]
    style: Literal["primary", "danger"] = "primary"


# An optional field may be left out, but Slack refuses a null. So its type has no None, and this default.
ABSENT: Any = None


class Button(Strict):
    type: Literal["button"]
    text: Annotated[PlainText, up_to(75)]
    action_id: Id = ABSENT
    value: Annotated[Filled, Field(max_length=2000)] = ABSENT
    url: Annotated[Filled, Field(max_length=3000)] = ABSENT
    style: Literal["primary", "danger"] = ABSENT
    confirm: Confirm = ABSENT
    accessibility_label: Annotated[Filled, Field(max_length=75)] = ABSENT


class TextInput(Strict):
    type: Literal["plain_text_input"]
    action_id: Id = ABSENT
    placeholder: Annotated[PlainText, up_to(150)] = ABSENT
    initial_value: Annotated[str, Field(max_length=3000)] = ABSENT
    multiline: bool = False
    min_length: Annotated[int, Field(ge=0, le=3000)] = 0
    max_length: Annotated[int, Field(ge=1, le=3000)] = 3000
    focus_on_load: bool = False


class NumberInput(Strict):
    type: Literal["number_input"]
    is_decimal_allowed: bool
    action_id: Id = ABSENT
    placeholder: Annotated[PlainText, up_to(150)] = ABSENT
    initial_value: Number = ABSENT
    min_value: Number = ABSENT
    max_value: Number = ABSENT
    focus_on_load: bool = False


class FeedbackButton(Strict):
    text: Annotated[PlainText, up_to(75)]
    value: Annotated[Filled, Field(max_length=2000)]
    accessibility_label: Annotated[Filled, Field(max_length=75)] = ABSENT


class FeedbackButtons(Strict):
    type: Literal["feedback_buttons"]
    action_id: Id = ABSENT
    positive_button: FeedbackButton
    negative_button: FeedbackButton


class Option(Strict):
    text: Annotated[PlainText, up_to(75)]
    value: Annotated[Filled, Field(max_length=150)]


class StaticSelect(Strict):
    type: Literal["static_select"]
    action_id: Id = ABSENT
    placeholder: Annotated[PlainText, up_to(150)] = ABSENT
    options: Annotated[list[Option], Field(min_length=1, max_length=100)]
    initial_option: Option = ABSENT

    @model_validator(mode="after")
    def starts_on_an_option(self) -> "StaticSelect":
        if self.initial_option and self.initial_option not in self.options:
            raise ValueError("initial_option must be one of the options")
        return self


class Checkboxes(Strict):
    type: Literal["checkboxes"]
    action_id: Id = ABSENT
    options: Annotated[list[Option], Field(min_length=1, max_length=10)]


class Style(Strict):
    bold: bool = False
    italic: bool = False
    strike: bool = False
    code: bool = False


class Styled(Strict):
    style: Style = ABSENT


class Words(Styled):
    type: Literal["text"]
    text: Filled


class Link(Styled):
    type: Literal["link"]
    url: Filled
    text: str = ABSENT


class Emoji(Strict):
    type: Literal["emoji"]
    name: Filled


class UserMention(Styled):
    type: Literal["user"]
    user_id: Id


class GroupMention(Styled):
    type: Literal["usergroup"]
    usergroup_id: Id


class ChannelMention(Styled):
    type: Literal["channel"]
    channel_id: Id


class Broadcast(Styled):
    type: Literal["broadcast"]
    range: Literal["here", "channel", "everyone"]


Inline = Annotated[Words | Link | Emoji | UserMention | GroupMention | ChannelMention | Broadcast, BY_TYPE]


class Paragraph(Strict):
    type: Literal["rich_text_section"]
    elements: Annotated[list[Inline], Field(min_length=1)]


class SetOff(Strict):
    type: Literal["rich_text_preformatted", "rich_text_quote"]
    elements: Annotated[list[Inline], Field(min_length=1)]
    border: Literal[0, 1] = 0


class Bullets(Strict):
    type: Literal["rich_text_list"]
    style: Literal["bullet", "ordered"]
    elements: Annotated[list[Paragraph], Field(min_length=1)]
    indent: Annotated[int, Field(ge=0, le=8)] = 0
    offset: Annotated[int, Field(ge=0)] = 0
    border: Literal[0, 1] = 0


class Block(Strict):
    block_id: Id = ABSENT


class Section(Block):
    type: Literal["section"]
    text: Annotated[Text, up_to(3000)] = ABSENT
    fields: Annotated[list[Annotated[Text, up_to(2000)]], Field(min_length=1, max_length=10)] = ABSENT
    accessory: Button = ABSENT
    expand: bool = False

    @model_validator(mode="after")
    def says_something(self) -> "Section":
        if not self.model_fields_set & {"text", "fields"}:
            raise ValueError("a section needs text or fields")
        return self


class Header(Block):
    type: Literal["header"]
    text: Annotated[PlainText, up_to(150)]


class Context(Block):
    type: Literal["context"]
    elements: Annotated[list[Annotated[Text, up_to(3000)]], Field(min_length=1, max_length=10)]


class Actions(Block):
    type: Literal["actions"]
    elements: Annotated[list[Button], Field(min_length=1, max_length=25)]


class Divider(Block):
    type: Literal["divider"]


class Markdown(Block):
    type: Literal["markdown"]
    text: Filled


class RichText(Block):
    type: Literal["rich_text"]
    elements: Annotated[list[Annotated[Paragraph | SetOff | Bullets, BY_TYPE]], Field(min_length=1)]


class Input(Block):
    type: Literal["input"]
    label: Annotated[PlainText, up_to(2000)]
    element: Annotated[TextInput | NumberInput | StaticSelect | Checkboxes, BY_TYPE]
    hint: Annotated[PlainText, up_to(2000)] = ABSENT
    optional: bool = False
    dispatch_action: bool = False


class ContextActions(Block):
    type: Literal["context_actions"]
    elements: Annotated[list[FeedbackButtons], Field(min_length=1, max_length=5)]


class Source(Strict):
    type: Literal["url"]
    url: Filled
    text: Filled


class TaskCard(Block):
    type: Literal["task_card"]
    task_id: Id
    title: Filled
    status: TaskStatus
    details: RichText = ABSENT
    output: RichText = ABSENT
    sources: list[Source] = ABSENT


class Plan(Block):
    type: Literal["plan"]
    title: Filled
    tasks: list[TaskCard] = ABSENT


class Image(Block):
    type: Literal["image"]
    image_url: Annotated[str, Field(min_length=1, max_length=3000)]
    alt_text: Annotated[str, Field(min_length=1, max_length=2000)]
    title: Annotated[PlainText, up_to(2000)] = ABSENT


class RawText(Strict):
    type: Literal["raw_text"]
    text: Filled


class Table(Block):
    type: Literal["table"]
    rows: Annotated[
        list[Annotated[list[Annotated[RawText | RichText, BY_TYPE]], Field(min_length=1, max_length=20)]],
        Field(min_length=1, max_length=100),
    ]


MessageOnlyBlock = Table | Markdown | ContextActions | TaskCard | Plan
AnywhereBlock = Image | Section | Header | Context | Actions | Divider | RichText | Input


class MessageBlocks(Strict):
    blocks: Annotated[list[Annotated[AnywhereBlock | MessageOnlyBlock, BY_TYPE]], Field(max_length=50)]


class ViewBlocks(Strict):
    blocks: Annotated[list[Annotated[AnywhereBlock, BY_TYPE]], Field(max_length=100)]


class Frame(Strict):
    blocks: list[Any]
    private_metadata: Annotated[str, Field(max_length=3000)] = ""
    callback_id: Annotated[str, Field(max_length=255)] = ""
    external_id: Annotated[str, Field(max_length=255)] = ""


class HomeFrame(Frame):
    type: Literal["home"]


class ModalFrame(Frame):
    type: Literal["modal"]
    title: Annotated[PlainText, up_to(24)]
    submit: Annotated[PlainText, up_to(24)] = ABSENT
    close: Annotated[PlainText, up_to(24)] = ABSENT
    clear_on_close: bool = False
    notify_on_close: bool = False


class MarkdownChunk(Strict):
    type: Literal["markdown_text"]
    text: Annotated[Filled, Field(max_length=12_000)]


class TaskChunk(Strict):
    type: Literal["task_update"]
    id: Id
    title: Annotated[Filled, Field(max_length=256)]
    status: TaskStatus
    details: Annotated[str, Field(max_length=256)] = ABSENT
    output: Annotated[str, Field(max_length=256)] = ABSENT
    sources: list[Source] = ABSENT


class PlanChunk(Strict):
    type: Literal["plan_update"]
    title: Annotated[Filled, Field(max_length=256)]


class BlocksChunk(Strict):
    type: Literal["blocks"]
    blocks: list[Any]


class Chunks(Strict):
    chunks: list[Annotated[MarkdownChunk | TaskChunk | PlanChunk | BlocksChunk, BY_TYPE]]


class Prompt(Strict):
    title: Filled
    message: Filled


class Prompts(Strict):
    prompts: Annotated[list[Prompt], Field(min_length=1, max_length=4)]
