"""Names are free text. These make them safe as task ids, file names and topic levels."""

import re
from hashlib import sha256
from urllib.parse import quote

_LONGEST = 100  # two of these and two numbers stay under the 255 bytes of a file name
_is_plain = re.compile(rf"[A-Za-z0-9_-]{{1,{_LONGEST}}}").fullmatch


def escape(name: str) -> str:
    """The name in letters, digits and `_-%~` only. Different names stay different."""
    if _is_plain(name):
        return name
    escaped = quote(name, safe="").replace(".", "%2E").replace("~", "%7E")
    if len(escaped) <= _LONGEST:
        return escaped
    return f"{escaped[: _LONGEST - 33]}~{sha256(name.encode()).hexdigest()[:32]}"


def first_task_id(escaped_framework: str, job: str, attempt: int) -> str:
    return f"{escaped_framework}.{job if _is_plain(job) else escape(job)}.{attempt}.0"


def later_task_id(first_id: str, part: int) -> str:
    return f"{first_id[:-1]}{part}"
