"""Fixed-point quantities: scalars are integer thousandths and times are integer microseconds."""

from decimal import ROUND_HALF_UP, Decimal

MILLI = 1000
SECOND_US = 1_000_000
HOUR_US = 3600 * SECOND_US
FOREVER_US = 2**62  # the duration of a job that never ends


def milli(value: float | str | Decimal) -> int:
    """Thousandths of a finite value, with halves rounded away from zero as Mesos does."""
    return _fixed(value, MILLI)


def micros(seconds: float | str | Decimal) -> int:
    """Microseconds in a finite number of seconds."""
    return _fixed(seconds, SECOND_US)


def show_milli(amount: int) -> str:
    """Thousandths as a person would write them: 2500 is 2.5."""
    return f"{amount / MILLI:.3f}".rstrip("0").rstrip(".")


def _fixed(value: float | str | Decimal, scale: int) -> int:
    if isinstance(value, int):
        return value * scale
    # Through text, so that 1.5015 is rounded as written and not as its nearest binary fraction.
    return int((Decimal(str(value)) * scale).to_integral_value(ROUND_HALF_UP))
