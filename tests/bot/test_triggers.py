import re

import pytest

from sayso import Schedule, Webhook


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"name": "two words"}, "'two words' cannot name a Schedule"),
        ({"cron": "@daily"}, "give minute, hour, day, month and weekday"),
        ({"cron": "* * * * * *"}, "give minute, hour, day, month and weekday"),
        ({"cron": "0 25 * * *"}, "Schedule report cannot have cron='0 25 * * *': correct its hour field."),
        ({"cron": "0 0 31 2 *"}, "day-of-month"),
        ({"timezone": "Paris"}, "timezone='Paris': use a name from the IANA list"),
        ({"timezone": "../etc"}, "IANA"),
        ({"timezone": "Europe"}, "IANA"),
        ({"prompt": " "}, "say in words"),
        ({"post_to": "ops"}, "post_to='ops': use a #channel"),
        ({"post_to": "lead@example.com"}, "use a #channel"),
        ({"post_to": "email:lead@example.com"}, "use a #channel"),
    ],
)
def test_a_wrong_schedule_is_explained(wrong, said):
    with pytest.raises(ValueError, match=re.escape(said)):
        Schedule(**{"name": "report", "cron": "0 9 * * *", "prompt": "Report.", **wrong})


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"name": "a/b"}, "cannot name a Webhook"),
        ({"secret": ""}, "has no secret"),
        ({"secret": None}, "has no secret"),
        ({"secret": "whsec_"}, "has no secret"),
        ({"trusted": "false"}, "use True or False"),
        ({"post_to": ""}, "use a #channel"),
    ],
)
def test_a_wrong_webhook_is_explained(wrong, said):
    with pytest.raises(ValueError, match=said):
        Webhook(**{"name": "ci", "secret": "hush", "prompt": "Look.", **wrong})
