"""Times as a history keeps them, and the refusal of those that have not come yet."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np

from mbt.core.errors import InputError

NAIVE = 1 << 20  # in place of the offset of a time that has no zone
HOUR = 3600 * 1_000_000  # microseconds
DAY = 24 * HOUR
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_FURTHEST_EAST = timedelta(hours=14)  # A logger's clock with no zone may be this far ahead of UTC.
_CLOCK_ERROR = timedelta(minutes=10)


def stamp(time: datetime) -> tuple[int, int]:
    """Microseconds since 1970, in UTC if the time has a zone, and the zone's seconds east of UTC."""
    if (offset := time.utcoffset()) is None:
        return (time - _EPOCH) // _MICROSECOND, NAIVE
    local = (time.replace(tzinfo=None) - _EPOCH) // _MICROSECOND
    return local - offset // _MICROSECOND, int(offset.total_seconds())


def moment(time: int, offset: int) -> datetime:
    """The inverse of `stamp`."""
    if offset == NAIVE:
        return _EPOCH + timedelta(microseconds=int(time))
    east = timedelta(seconds=int(offset))
    return (_EPOCH + (timedelta(microseconds=int(time)) + east)).replace(tzinfo=timezone(east))


def moments(times: np.ndarray, offset: int) -> list[datetime]:
    """Many stamps, in one zone."""
    if offset == NAIVE:
        return times.astype("datetime64[us]").tolist()
    return [moment(time, offset) for time in times.tolist()]


def horizon() -> int:
    """The latest stamp that a clock anywhere on earth can show now."""
    return stamp(datetime.now(UTC) + _FURTHEST_EAST + _CLOCK_ERROR)[0]


def by_the_clock(offset: int) -> int:
    """The stamp of this moment, for times of that offset. Those with no zone are taken to be local."""
    return stamp(datetime.now() if offset == NAIVE else datetime.now(UTC))[0]


def refuse_future(what: str, time: datetime, *, local: bool) -> None:
    """`local` where a time with no zone was read from this computer's clock, and not from a logger's."""
    if time.utcoffset() is not None:
        now = datetime.now(UTC)
    elif local:
        now = datetime.now()
    else:
        now = datetime.now(UTC).replace(tzinfo=None) + _FURTHEST_EAST
    if time > now + _CLOCK_ERROR:
        raise InputError(f"{what} is dated {time:%Y-%m-%d %H:%M}, which is in the future: check the date.")
