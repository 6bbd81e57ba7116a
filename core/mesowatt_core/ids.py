"""Names are free text. These make them safe as task ids, file names and topic levels."""

from hashlib import sha256
from string import ascii_letters, digits
from urllib.parse import quote

_LONGEST = 100  # two of these and two numbers stay under the 255 bytes of a file name
_PLAIN = f"{digits}-{ascii_letters}_"


def escape(name: str) -> str:
    """The name in letters, digits and `_-%~` only. Different names stay different."""
    if len(name) <= _LONGEST and not name.strip(_PLAIN):
        return name
    escaped = quote(name, safe="").replace(".", "%2E").replace("~", "%7E")
    if len(escaped) <= _LONGEST:
        return escaped
    return f"{escaped[: _LONGEST - 33]}~{sha256(name.encode()).hexdigest()[:32]}"


def first_task_id(escaped_framework: str, job: str, attempt: int) -> str:
    return f"{escaped_framework}.{escape(job)}.{attempt}.0"


def later_task_id(first_id: str, part: int) -> str:
    return f"{first_id[:-1]}{part}"
