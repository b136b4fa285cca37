"""Built-in tools for long threads: reading what was cut, and coming back later."""

from pydantic import NonNegativeInt

from sayso.core.events import Event, SleepStarted
from sayso.runtime.built_ins.desk import BuiltInContext
from sayso.tools.approval import duration as read_duration
from sayso.tools.context import ToolError

_ROOM_FOR_THE_FOOTER = 100


async def fetch_result(ctx: BuiltInContext, call_id: str, offset: NonNegativeInt = 0) -> Event:
    thread = ctx.thread
    call = thread.calls.get(call_id)
    if call_id == "decisions":
        whole = ctx.render("decisions", decided=thread.decided, discreet=thread.exposed)
    elif call and call.outcome and call.turn > thread.handed_over and call.finished_seq <= ctx.call.seen:
        # Only a result that the model was shown, for the `after_tool` hooks have yet to see a newer one.
        whole = call.outcome.text
    else:
        raise ToolError(ctx.render("fetched", text="", more=0, missing=True))
    end = offset + max(ctx.result_chars - _ROOM_FOR_THE_FOOTER, 1)
    return ctx.told(
        ctx.render("fetched", text=whole[offset:end], more=end < len(whole) and end, missing=False)
    )


async def sleep(ctx: BuiltInContext, duration: str) -> Event:
    try:
        return SleepStarted(call=ctx.call.id, until=ctx.now + read_duration(duration))
    except ValueError as error:
        raise ToolError(str(error)) from None
