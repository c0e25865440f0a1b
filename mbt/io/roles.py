"""What a channel is, in any format: by its stated unit first, then its values, and last its name."""

import re

import numpy as np

from mbt.core import units
from mbt.io import clock, directions, headers
from mbt.io.channel import SHORTEST, Channel, probed, wavers

TACHO = "a tacho"
_SETTING = "a label or setting"


def _by_word(*rows: tuple[str, str]) -> dict[str, str]:
    return {word: quantity for quantity, words in rows for word in words.split()}


# Quantities that can swing about zero as vibration does
_ALTERNATING = _by_word(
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
    ("rate of turn", "gyr gyro gyroscope gyrx gyry gyrz gyrox gyroy gyroz angular"),
    ("magnetic field", "magnetometer magnetic flux"),
    ("a spectrum", "spectrum spectra psd fft"),
)
# Quantities that keep one sign. Where the values swing, the word names a run: "no_load", "inner_fault".
_STEADY = _by_word(
    ("temperature", "temp temperature temperatur température temperatura thermocouple rtd температура 温度"),
    (_SETTING, "humidity battery power flow load speed rpm angle setpoint rssi"),
)
_LABELS = {"label", "labels", "class", "fault", "status", "id", "target"}
# These mean it only as the whole name: LabVIEW adds "(Trigger)" to the names of signals.
_WHOLE_NAMES = _by_word(
    (TACHO, "kp kph kø key opr ttl pulse pulses onceperrev speedpulse"),
    ("a trigger", "trigger trig sync"),
    ("current", "ia ib ic iu iv iw"),
    ("force", "fx fy fz"),
    ("magnetic field", "magx magy magz"),
    ("angle", "roll pitch yaw"),
    ("supply voltage", "mains supply supplyvoltage linevoltage phasevoltage motorvoltage busvoltage"),
)
_BESIDE_ACCELERATION = _by_word(("rate of turn", "gx gy gz wx wy wz"), ("magnetic field", "mx my mz"))
_VIBRATION = {"accel", "acc", "acceleration", "accelerometer", "vib", "vibration", "velocity", "vel"}
_PLACES = {"side", "end", "seite", "mill", "pump", "fan"}  # "tach side", "hammer mill", "pressure pump"
_SENSOR_VOLTS = 30  # No sensor's output reaches this.
_FEW_LEVELS = 16
_PULSES_SEEN = 1 << 18  # samples in which a pulse train must show itself


def assign(table: list[Channel]) -> None:
    """Give each channel of one length its unit and role."""
    undecided = [channel for channel in table if channel.role == "signal"]
    _units_from_names(undecided)
    names = tuple(channel.name for channel in undecided)
    for channel in undecided:
        channel.quantity = channel.quantity or units.quantity(channel.unit)
        channel.role = _role(channel, names)
    signals = [channel for channel in table if channel.role == "signal"]
    for i in range(3, len(signals)):
        *axes, last = (channel.samples[:SHORTEST].astype(float) for channel in signals[i - 3 : i + 1])
        if np.ptp(last) > 0 and np.abs(np.linalg.norm(axes, axis=0) - last).max() < 0.1 * last.std():
            signals[i].role, signals[i].quantity = "other", "the magnitude of three axes"
    if any(channel.role == "spectrum" for channel in undecided):  # One is an axis of frequencies.
        # A saved workspace holds the signal beside its transform: t, x, f and fft(x).
        is_workspace = any(one.role == "time" or one.samples.dtype.kind == "c" for one in table)
        for channel in signals:
            if not is_workspace or abs(channel.samples.mean()) > 0.5 * channel.samples.std():
                channel.role = "spectrum"


def _units_from_names(table: list[Channel]) -> None:
    """In "DE (H)", "DE (V)" and "DE (A)" the letters are directions, not volts and amperes."""
    matches = {channel: re.fullmatch(r"(.*?)[\s_(\[]+([A-Z])[)\]]?", channel.name) for channel in table}
    lettered = {match[1] for match in matches.values() if match and not units.parse(match[2])}
    beside_vertical = {match[1] for match in matches.values() if match and match[2] == "V"}
    has_horizontal = any(match and match[2] == "H" for match in matches.values())
    for channel, match in matches.items():
        unit = headers.split_unit(channel.name)[1]
        if match and match[2] == unit and not channel.unit and not named_quantity(channel.name, swings=False):
            is_sensor = not (_VIBRATION | {"de", "nde"}).isdisjoint(headers.words(match[1]))
            if match[1] in lettered or (is_sensor and units.is_foreign(unit)):
                continue
            channel.by_name_alone = unit == "A" and (has_horizontal or match[1] in beside_vertical)
        channel.unit = channel.unit or unit


def _role(channel: Channel, beside: tuple[str, ...]) -> str:
    if channel.resolution is not None:
        return "time"
    if channel.quantity == units.ACCELERATION:
        return "signal"
    if channel.quantity not in (None, *units.MOTION, *units.RAW):
        is_speed = channel.quantity == "rate of turn" and headers.kind(channel.name) == "rpm"
        return "speed" if is_speed or channel.quantity == "speed" else "other"
    probe = np.sort(probed(channel.samples, 512))
    if not len(probe):  # An empty column with no name is a trailing separator.
        is_spare = channel.name.isdigit() or headers.kind(channel.name) or named_quantity(channel.name, False)
        return "spare" if is_spare and not channel.problem else "signal"
    levels = int(np.count_nonzero(np.diff(probe))) + 1
    swings = bool(probe[0] < 0 and probe[-1] > 0 and levels > 4)
    if role := _as_axis(channel, swings):
        if role == "speed" and _is_pulse_train(channel.samples, probe):
            return "tacho"
        has_unit = channel.unit or "rpm" in channel.name.lower()
        is_doubtful = (role == "speed" and not has_unit) or (role == "time" and wavers(channel.samples))
        channel.by_name_alone = is_doubtful and levels > _FEW_LEVELS
        return role
    if channel.quantity in units.MOTION:
        return "signal"
    quantity = _by_values(channel, probe)
    named = named_quantity(channel.name, swings, beside)
    if not quantity and not swings and levels <= _FEW_LEVELS:  # The values bear the name out.
        quantity = _SETTING if _LABELS.intersection(headers.words(channel.name)) else named
    if not quantity and channel.common_unit and not channel.unit:
        channel.unit = channel.common_unit
        quantity = units.quantity(channel.unit) if units.is_foreign(channel.unit) else None
        channel.by_name_alone = bool(quantity) and len(channel.unit) == 1  # "Unit: A" may name a machine.
    if not quantity and named and units.quantity(channel.unit) not in units.MOTION:
        quantity, channel.by_name_alone = named, True
    if not quantity:
        return "signal"
    channel.quantity = quantity
    return "tacho" if quantity == TACHO else "other"


def _as_axis(channel: Channel, swings: bool) -> str | None:
    """The role of a column of times, row numbers, frequencies or speeds, or of any that runs one way."""
    kind, unit = headers.kind(channel.name), (channel.unit or "").lower()
    # A few samples of vibration can run one way, as a clock does.
    is_ramp = (len(channel.samples) >= SHORTEST or not channel.fs) and clock.is_ramp(channel.samples)
    steps = np.diff(channel.samples[:512].astype(float))
    if channel.quantity not in units.MOTION and (is_ramp or not swings):
        is_speed = kind == "rpm" and not channel.quantity
        if is_speed or kind in ("fs", "step") or unit in units.RPM:
            return "speed"
        if is_ramp and (kind == "frequency" or unit in units.HERTZ):
            return "spectrum"
        if unit in units.SECONDS or (kind == "time" and (is_ramp or channel.name != "T")):  # tangential
            return "time"
        if kind == "index" and np.count_nonzero(np.isin(steps, (0, 1))) > 0.8 * len(steps):
            return _as_counter(channel) if is_ramp else "spare"
    if not is_ramp:
        return None
    strides = np.diff(channel.samples[:: max(1, len(channel.samples) // 12)].astype(float))
    is_even = np.median(np.abs(strides - np.median(strides))) < 0.1 * abs(np.median(strides))
    named = named_quantity(channel.name, swings=False)
    if named or channel.quantity or not is_even:
        channel.quantity = named or "a steady rise or fall"
        return "tacho" if named == TACHO else "other"
    return _as_counter(channel) if kind == "index" or np.median(steps) == 1 else "time"


def _as_counter(channel: Channel) -> str:
    """One that fills a byte or a word starts again there, so it is no clock."""
    return "spare" if channel.samples.max() in (2**8 - 1, 2**16 - 1) else "index"


def named_quantity(name: str, swings: bool, beside: tuple[str, ...] = ()) -> str | None:
    """The quantity that a channel's name gives, if that is not vibration."""
    stem = headers.split_unit(name)[0]
    if _VIBRATION.intersection(headers.words(stem)):
        return None
    # In "no_load.z" the struct or sheet names a run, but in "temp.data" it names the channel.
    *path, own = re.split(r"[./]", re.sub(r"(?i)[./](data|values?|samples)$", "", stem))
    if path and _ALTERNATING.get(path[-1].lower()) in _BESIDE_ACCELERATION.values():
        own = path[-1]  # "gyro.x"
    words = [word for numbered in headers.words(own) if (word := numbered.rstrip("0123456789"))]
    whole = "".join(words)
    if whole in ("iv", "ia") and directions.sensor(name, beside) is not None:
        return None  # inboard vertical and axial, and no phases' currents
    if whole in _BESIDE_ACCELERATION and any(re.match(r"(?i)a(cc\w*|[_ ]?[xyz])\b", one) for one in beside):
        return _BESIDE_ACCELERATION[whole]
    quantities = _ALTERNATING if swings else _ALTERNATING | _STEADY
    for word, following in zip(words, [*words[1:], None], strict=False):
        if word >= "\u4e00":  # Chinese and Japanese put no spaces between words.
            word = next((known for known in quantities if known >= "\u4e00" and known in word), word)
        if word in quantities and following not in _PLACES:
            return quantities[word]
    return _SETTING if whole in _LABELS and not swings else _WHOLE_NAMES.get(whole)


def _by_values(channel: Channel, probe: np.ndarray) -> str | None:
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
    between = np.ptp(probe.searchsorted([low + reach, high - reach]))
    if reach == 0 or not np.isfinite(reach) or between > 0.2 * len(probe):
        return False
    # Each pulse must go the whole way, so a noisy edge counts once and a lower peak not at all.
    settled = np.flatnonzero((head < low + reach) | (head > high - reach))
    is_high = head[settled] > low + reach
    periods = np.diff(settled[1:][is_high[1:] & ~is_high[:-1]])
    allowed = np.where(periods[1:] > 3, np.maximum(0.1 * periods[1:], 1), 0)
    return len(periods) >= 3 and bool(np.mean(np.abs(np.diff(periods)) <= allowed) >= 0.8)
