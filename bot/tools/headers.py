"""Check the HTTP headers that an app gives for a server. No error quotes a value, which may be a secret."""

import re
from collections.abc import Mapping

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


def check_headers(headers: Mapping[str, str], owner: str) -> None:
    if not isinstance(headers, Mapping):
        raise TypeError(f'{owner}: `headers` go by name, such as {{"Authorization": "Bearer ..."}}.')
    for name, value in headers.items():
        if not _NAME.fullmatch(name):
            raise ValueError(f"{owner}: a header's name has a space, a colon or the like in it.")
        if not isinstance(value, str) or not _VALUE.fullmatch(value):
            raise ValueError(
                f"{owner}: the header {name} must be one line of ASCII with no space at either "
                "end. If it comes from a variable, check that the variable is set."
            )
