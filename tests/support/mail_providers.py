"""What inbound providers post, as their documentation describes it. Each gives a content type and a body."""

import json
from base64 import b64encode
from urllib.parse import urlencode


def as_json(value, kind="application/json"):
    return kind, json.dumps(value).encode()


def urlencoded(fields):
    return "application/x-www-form-urlencoded", urlencode(fields).encode()


def multipart(*fields):
    head = '--xYzZY\r\nContent-Disposition: form-data; name="{}"\r\n\r\n'
    parts = b"".join(head.format(name).encode() + value + b"\r\n" for name, value in fields)
    return "multipart/form-data; boundary=xYzZY", parts + b"--xYzZY--\r\n"


def postmark(raw=None):
    parsed = {"From": "a@example.net", "FromFull": {}, "MessageStream": "inbound", "TextBody": "hi"}
    return as_json(parsed | ({"RawEmail": raw.decode()} if raw else {}))


def sendgrid(raw=None):
    content = ("email", raw) if raw else ("headers", b"From: a@example.net\n")
    return multipart(("dkim", b"none"), content, ("envelope", b"{}"), ("charsets", b'{"to":"UTF-8"}'))


def mailgun(raw=None):
    content = {"body-mime": raw} if raw else {"body-plain": "hi", "message-headers": "[]"}
    return urlencoded({"recipient": "bot@example.org", "From": "a@example.net", **content, "token": "t"})


def mailgun_multipart(raw):
    return multipart(("recipient", b"bot@example.org"), ("body-mime", raw))


def ses(raw=None, encoding="BASE64"):
    """With SNS's raw message delivery. With no mail, it is the notification of an S3 action."""
    action = {"type": "SNS", "encoding": encoding} if raw else {"type": "S3", "bucketName": "mail"}
    content = {"content": (b64encode(raw) if encoding == "BASE64" else raw).decode()} if raw else {}
    event = {"notificationType": "Received", "mail": {}, "receipt": {"action": action}, **content}
    return as_json(event, "text/plain; charset=UTF-8")


def sns(raw=None, encoding="BASE64"):
    kind, event = ses(raw, encoding)
    return as_json({"Type": "Notification", "TopicArn": "arn:aws:sns:mail", "Message": event.decode()}, kind)


def sns_confirmation(url):
    message = {"Type": "SubscriptionConfirmation", "TopicArn": "arn:aws:sns:mail", "SubscribeURL": url}
    return as_json(message | {"Message": "You have chosen to subscribe."}, "text/plain; charset=UTF-8")
