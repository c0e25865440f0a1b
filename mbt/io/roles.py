"""What a channel is, in any format: by its stated quantity or unit first, then its name, then its shape."""

import re

import numpy as np

from mbt.core import units
from mbt.io import clock, directions, words
from mbt.io.channel import SHORTEST, Channel, probed

TACHO = "a tacho"
_SETTING = "a label or setting"


def _named(*rows: tuple[str, str]) -> dict[str, str]:
    return {word: quantity for quantity, names in rows for word in names.split()}


# Quantities that can swing about zero as vibration does, so their names must be believed.
_ALTERNATING = _named(
    (TACHO, "tach tacho tachometer tachy keyphasor keyphaser phasor encoder 键相 转速脉冲"),
    (
        "current",
        "current currents curr amperage strom motorstrom courant corriente corrente ток 电流 電流 전류",
    ),
    ("force", "force kraft fuerza loadcell hammer"),
    ("torque", "torque drehmoment 扭矩 转矩"),
    ("strain", "strain"),
    ("pressure", "pressure druck pression presión presion 压力 圧力"),
    ("sound", "mic microphone"),
    ("rate of turn", "gyro gyroscope"),
    ("magnetic field", "magnetometer flux"),
)
# Quantities that keep one sign. Where the values swing, the word names a run: "no_load", "inner_fault".
_STEADY = _named(
    ("temperature", "temp temperature temperatur température temperatura thermocouple rtd температура 温度"),
    (_SETTING, "humidity battery power flow load speed rpm angle setpoint rssi"),
)
_LABELS = {"label", "labels", "class", "fault", "status", "id", "target"}
# These mean it only as the whole name: LabVIEW adds "(Trigger)" to the names of signals.
_WHOLE_NAMES = _named(
    (TACHO, "kp kph kø key opr ttl pulse pulses onceperrev speedpulse"),
    ("a trigger", "trigger trig sync"),
    ("current", "ia ib ic iu iv iw"),
    ("force", "fx fy fz"),
    ("magnetic field", "magx magy magz"),
    ("supply voltage", "mains supply supplyvoltage linevoltage phasevoltage motorvoltage busvoltage"),
)
_VIBRATION = {"accel", "acc", "acceleration", "accelerometer", "vib", "vibration", "velocity", "vel"}
_PLACES = {"side", "end", "seite"}  # "tach side", "load end"
_SENSOR_VOLTS = 30  # No sensor's output reaches this.
_PULSES_SEEN = 1 << 18  # samples in which a pulse train must show itself


def assign(table: list[Channel]) -> None:
    """Give each channel of one length its unit and role."""
    _units_from_names(table)
    names = tuple(channel.name for channel in table)
    for channel in table:
        if channel.role != "signal":
            continue
        channel.quantity = channel.quantity or units.quantity(channel.unit)
        channel.role = _role(channel)
        if channel.quantity == "current" and not channel.unit and _is_inboard(channel.name, names):
            channel.role, channel.quantity = "signal", None
        if channel.role == "signal" and not channel.unit and channel.common_unit:
            channel.unit = channel.common_unit
            if units.is_foreign(channel.unit):
                channel.role, channel.quantity = "other", units.quantity(channel.unit)


def _is_inboard(name: str, beside: tuple[str, ...]) -> bool:
    """Beside "IH", the names "IV" and "IA" are directions at the inboard bearing, and no phases' currents."""
    return name.lower() in ("iv", "ia") and directions.sensor(name, beside) is not None


def _units_from_names(table: list[Channel]) -> None:
    """In "DE (H)", "DE (V)" and "DE (A)" the letters are directions, not volts and amperes."""
    letters = {one: re.fullmatch(r"(.*?)[\s_(\[]+([A-Z])[)\]]?", one.name) for one in table}
    lettered = {match[1] for match in letters.values() if match and not units.parse(match[2])}
    for channel, match in letters.items():
        is_direction = match and (
            match[1] in lettered
            or (units.is_foreign(match[2]) and (_VIBRATION | {"de", "nde"}) & {*words.words(match[1])})
        )
        if not channel.unit and not (is_direction and not _by_name(channel, swings=False)):
            channel.unit = words.split_unit(channel.name)[1]


def _role(channel: Channel) -> str:
    if channel.resolution is not None:
        return "time"
    if channel.quantity == units.ACCELERATION:
        return "signal"
    if channel.quantity == "speed":
        return "speed"
    if channel.quantity not in (None, *units.MOTION, *units.RAW):
        return "other"
    # A few samples of vibration can run one way, as a clock does.
    if (len(channel.samples) >= SHORTEST or not channel.fs) and (axis := _as_axis(channel)):
        return axis
    probe = np.sort(probed(channel.samples, 512))
    kind, unit = words.kind(channel.name), (channel.unit or "").lower()
    if not len(probe):  # An empty column with no name is a trailing separator.
        if kind == "time" or channel.name.isdigit():
            return "time" if kind else "spare"
        if not kind and not _by_name(channel, swings=False):
            return "signal"
        channel.quantity = "not readable as numbers" if channel.problem else "empty"
        return "other"
    levels = int(np.count_nonzero(np.diff(probe))) + 1
    swings = bool(probe[0] < 0 < probe[-1]) and levels > 4
    if not swings:
        if (kind == "time" and words.words(channel.name) != ["value"]) or unit in words.SECONDS:
            return "time"
        if kind in ("fs", "step") or (kind == "rpm" and not channel.quantity) or unit in words.RPM:
            return "tacho" if _is_pulse_train(channel.samples, probe) else "speed"
    if channel.quantity in units.MOTION:  # "Belt speed (m/s)" keeps one sign.
        named = None if swings else _by_name(channel, swings, only=_SETTING)
    else:
        named = _by_name(channel, swings) or (_SETTING if not swings and _is_label(channel, levels) else None)
        if named in (None, _SETTING):
            named = _by_shape(channel, probe) or named
    if named is None:
        return "signal"
    channel.quantity = named
    return "tacho" if named == TACHO else "other"


def _as_axis(channel: Channel) -> str | None:
    """The role of a channel that runs one way."""
    kind, unit = words.kind(channel.name), (channel.unit or "").lower()
    if kind in (None, "index") and not unit:
        _unwrap_counter(channel)
    if not clock.is_ramp(channel.samples) or kind == "rpm" or unit in words.RPM:
        return None
    if kind == "frequency" or unit in words.HERTZ:
        return "spectrum"
    if kind == "time" or unit in words.SECONDS:
        return "time"
    if kind not in (None, "index"):
        return None
    if channel.quantity or not clock.is_even(channel.samples) or _by_name(channel, swings=False):
        channel.quantity = _by_name(channel, swings=False) or "a steady rise or fall"
        return "other"
    return "index" if kind == "index" or np.median(np.diff(channel.samples[:99])) == 1 else "time"


def _by_name(channel: Channel, swings: bool, only: str | None = None) -> str | None:
    """The quantity that a channel's name gives, if that is not vibration."""
    stem = words.split_unit(channel.name)[0]
    name = [word for each in words.words(stem) if (word := each.rstrip("0123456789"))]
    if _VIBRATION.intersection(name):
        return None
    # In "no_load.z" the struct or sheet names a run, but in "temp.data" it names the channel.
    own = words.words(re.split(r"[./]", re.sub(r"(?i)[./](data|values?|samples)$", "", stem))[-1])
    own = [word.rstrip("0123456789") for word in own]
    quantities = [_WHOLE_NAMES.get("".join(own))]
    for written, following in zip(name, [*name[1:], None], strict=False):
        # Chinese and Japanese put no spaces between words.
        inside = (known for known in _ALTERNATING | _STEADY if known >= "\u4e00" and known in written)
        word = written if written.isascii() else next(inside, written)
        # In "high pressure pump" the word tells machines apart, and the values decide.
        doubtful = word in _STEADY or (word == "pressure" and following)
        if following not in _PLACES and not (doubtful and (swings or written not in own)):
            quantities.append(_ALTERNATING.get(word) or _STEADY.get(word))
    return next((quantity for quantity in quantities if quantity and only in (None, quantity)), None)


def _is_label(channel: Channel, levels: int) -> bool:
    name = set(words.words(channel.name))
    return bool(name & _LABELS) and not name & _VIBRATION and (len(name) == 1 or levels <= 32)


def _by_shape(channel: Channel, probe: np.ndarray) -> str | None:
    """What a channel's values show it to be, if that is not vibration. `probe` is sorted."""
    if channel.quantity == units.VOLTAGE:
        spread = probe.std()  # A supply's peak is 1.4 times this, and vibration's 3 times or more.
        if spread * (units.gain(str(channel.unit), "V") or 0) > _SENSOR_VOLTS and np.ptp(probe) < 4 * spread:
            return "supply voltage"
    if _is_pulse_train(channel.samples, probe):
        return TACHO
    # A temperature that is logged once a second leaves most of its cells empty, all the way down.
    is_sparse = np.isnan(channel.samples[1:3]).all() and np.isnan(channel.samples).mean() > 0.8
    return "a slow reading" if is_sparse else None


def _is_pulse_train(samples: np.ndarray, probe: np.ndarray) -> bool:
    """Whether a channel rests at one level and leaves it for one other, at an even pace.

    Impacts ring to both sides of their resting level, and clipped vibration keeps no pace. `probe` is sorted.
    """
    head = samples[:_PULSES_SEEN]
    head = head.astype(np.float32) if head.dtype == np.float16 else head  # NumPy is slow at half precision.
    low, high = float(np.fmin.reduce(head)), float(np.fmax.reduce(head))
    reach = 0.2 * (high - low)
    if not 0 < reach < np.inf or np.ptp(probe.searchsorted([low + reach, high - reach])) > 0.2 * len(probe):
        return False
    # Each pulse must go the whole way, so a noisy edge counts once and a lower peak not at all.
    settled = np.flatnonzero((head < low + reach) | (head > high - reach))
    periods = np.diff(settled[np.flatnonzero(np.diff((head[settled] > low + reach).view(np.int8)) > 0)])
    if len(periods) < 3:
        return False
    return bool(np.mean(np.abs(np.diff(periods)) <= np.maximum(0.1 * periods[1:], periods[1:] > 3)) >= 0.8)


def _unwrap_counter(channel: Channel) -> None:
    """A logger's counter of a byte or less starts again and again, and is an index all the same."""
    first = channel.samples[:512].astype(float)
    if len(first) > 32 and np.count_nonzero(np.diff(first) == 1) > 0.8 * len(first):
        period = float(channel.samples.max()) - float(channel.samples.min()) + 1
        if period in (8, 16, 32, 64, 128, 256):
            channel.samples = np.unwrap(channel.samples.astype(float), period=period)
