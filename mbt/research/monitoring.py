"""How early and how falsely a history warns: two life tests, three other rigs and a simulated plant."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

import mbt
from mbt.core.bearing import PARTS
from mbt.core.diagnosis import Diagnosis
from mbt.core.status import ACT, OK, PLAN, WATCH, Status
from mbt.monitor.history import History
from mbt.research.lab import Lab
from mbt.research.outcome import UNDECIDED, Outcome, Table, claim

Claims = Iterator[dict[str, str]]

IMS_ONSET = datetime(2004, 2, 16, 3, 12, 39)
FEMTO_RPM = {"1": 1800, "2": 1650, "3": 1500}  # by the operating condition, the first digit of a run's name
SOUND_POINTS, FAULTY_POINTS, VISITS = 1000, 200, 100
VARIATION = 0.2  # of speed and load, either way
ONSET = 20  # the visit at which a simulated fault starts to grow
_START = datetime(2010, 1, 1)
_INTERVALS = (timedelta(hours=1), timedelta(days=30))  # a sensor and a route


def monitoring(lab: Lab) -> Outcome:
    """The rigs are run where the folder of rigs, or else that of the data, holds them."""
    claims: list[dict[str, str]] = []
    with tempfile.TemporaryDirectory(dir=lab.cache) as scratch:
        rigs: dict[str, Callable[[Path, History], Claims]] = {
            "ims-life": ims,
            "femto-life": femto,
            "rotor": rotor,
            "gearbox": gearbox,
            "adi": adi,
        }
        for name, judge in rigs.items():
            if (folder := (lab.rigs or lab.data.folder) / name).is_dir():
                claims += judge(folder, History(Path(scratch, name)))
            else:
                claims.append(claim(name, UNDECIDED, "not run: no such recordings"))
        rows = []
        for judge_plant, count in ((false_alarms, SOUND_POINTS), (early_warnings, FAULTY_POINTS)):
            history = History(Path(scratch, judge_plant.__name__))
            for point in range(max(1, round(count * lab.effort.share))):
                fault = "normal" if judge_plant is false_alarms else PARTS[point % len(PARTS)]
                history.add(simulated(lab.seed + point, fault, lab.device))
            verdict, table = judge_plant(history)
            claims.append(verdict)
            rows += table
    return Outcome([Table("points", "The simulated points that went wrong.", rows)] if rows else [], claims)


def _replay(history: History, times: Sequence[datetime]) -> dict[tuple[str, str], list[Status]]:
    """Each point's status as it stood at each time."""
    statuses: dict[tuple[str, str], list[Status]] = {}
    for time in times:
        for status in history.status(at=time):
            statuses.setdefault((status.asset, status.point), []).append(status)
    return statuses


def ims(folder: Path, history: History) -> Claims:
    """IMS test 2, one NPZ file a snapshot: four bearings on a shaft, of which the first fails."""
    files = sorted(folder.glob("*.npz"))
    times = [datetime.strptime(path.stem, "%Y.%m.%d.%H.%M.%S") for path in files]
    for path, time in zip(files, times, strict=True):
        options = {"fs": 20_000, "rpm": 2000, "bearing": "ZA-2115", "unit": "g"}
        history.add(np.load(path)["g"], asset="rig", point=list("1234"), time=time, **options)
    courses, onset = _replay(history, times), sum(time < IMS_ONSET for time in times)
    early = sum(one.urgency != OK for course in courses.values() for one in course[2:onset])
    yield claim("IMS: all is ok from the third snapshot to the onset", not early, f"{early} statuses are not")
    failing = courses.pop(("rig", "1"))
    named = max((i + 1 for i, one in enumerate(failing) if one.fault != "outer"), default=0)
    text = f"from snapshot {named - onset + 1} after the onset" if named < len(times) else "not at the end"
    yield claim(
        "IMS: bearing 1 is outer within three snapshots, and stays so", onset <= named < onset + 3, text
    )
    firsts = [history.status(at=time)[0] for time in times[onset:]]
    urgent = [one.time for one in firsts if (one.point, one.urgency) == ("1", ACT) and one.time]
    hours = (times[-1] - urgent[0]) / timedelta(hours=1) if urgent else 0
    holds = hours > 0 and times[-1] in urgent
    yield claim("IMS: bearing 1 is first and act before the end", holds, f"{hours:.0f} hours before")
    others = [one for course in courses.values() for one in course[2:]]
    ordered = sum(one.urgency in (PLAN, ACT) for one in others)
    yield claim("IMS: no work is ordered on the other three", not ordered, f"{ordered} statuses order some")
    heard, blamed = sum(one.heard_from == "1" for one in others), sum(bool(one.fault) for one in others)
    text = f"{blamed} of {len(others)} statuses blame them, and {heard} name bearing 1 as the source"
    yield claim("IMS: the other three are never blamed", not blamed, text)


def femto(folder: Path, history: History) -> Claims:
    """FEMTO-ST's runs to failure, one NPZ file each: `g` (snapshots, axes, time) and their `seconds`."""
    for path in sorted(folder.glob("Bearing*.npz")):
        run = np.load(path)
        signals, times = run["g"], [_START + timedelta(seconds=float(s)) for s in run["seconds"]]
        history.add(
            signals.reshape(-1, signals.shape[-1]), fs=25_600, rpm=FEMTO_RPM[path.stem[7]], unit="g",
            asset=path.stem, time=[time for time in times for _ in range(signals.shape[1])],
        )  # fmt: skip
        course = [one.urgency for one in _replay(history, times)[path.stem, ""]]
        warned = max((i + 1 for i, one in enumerate(course) if one not in (WATCH, PLAN, ACT)), default=0)
        yield claim(
            f"FEMTO {path.stem}: warned of before the last snapshot, and ends at plan or act",
            warned < len(times) - 1 and course[-1] in (PLAN, ACT),
            f"for the last {len(times) - warned} of {len(times)} snapshots; ends at {course[-1]}",
        )


def rotor(folder: Path, history: History) -> Claims:
    """Three recordings each of a balanced rotor and of two unbalances, taken as daily visits."""
    time = _START
    for step, state in enumerate(("normal", "unbalance1", "unbalance2", "normal")):
        if is_repaired := step == 3:
            history.repaired("rotor", time)
        for path in sorted(folder.glob(f"{state}_*.txt")):
            history.add(path, fs=2560, rpm=1262, asset="rotor", time=time)
            time += timedelta(days=1)
        (status,) = history.status()
        holds = status.urgency == OK if state == "normal" else status.fault == "unbalance"
        name = f"Rotor: {state}, after a repair" if is_repaired else f"Rotor: {state}"
        yield claim(name, holds, f"{status.urgency}: {status.reason}")


def _after(history: History, sound: Path, faulty: Path, **options: Any) -> list[Status]:
    """Of a route with one sound visit, and then two that give the same faulty recording."""
    for visit, path in enumerate((sound, faulty, faulty)):
        history.add(np.load(path), asset=faulty.stem, time=_START + visit * _INTERVALS[1], **options)
    return list(history.status(asset=faulty.stem))


def _tally(statuses: Sequence[Status]) -> str:
    counts = Counter(f"{one.urgency} ({one.fault})" if one.fault else one.urgency for one in statuses)
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def gearbox(folder: Path, history: History) -> Claims:
    """Four sensors on SpectraQuest's gearbox, whose teeth and bearings are not published."""
    options = {"fs": 12_800, "rpm": 1780.6, "point": list("1234")}
    statuses = _after(history, folder / "h30hz50.npy", folder / "b30hz50.npy", **options)
    holds = any(one.urgency in (WATCH, PLAN, ACT) for one in statuses)
    yield claim("Gearbox: a broken tooth raises an alarm at one of four sensors", holds, _tally(statuses))


def adi(folder: Path, history: History) -> Claims:
    """ADI's faults of the shaft under sound bearings, each against the sound rig at its speed and load."""
    bearing = mbt.Bearing(bpfo=3.0516, bpfi=4.9484, bsf=1.9902, ftf=0.3814)
    kinds = {"unbalance": "GS_??[mI]L_WA", "misalignment": "GS_BaLo_MA", "a bent shaft": "BS_BaLo_WA"}
    for kind, pattern in kinds.items():
        statuses = []
        for path in sorted(folder.glob(f"*_GoB_{pattern}_*.npy")):
            speed, *_, load = path.name.split("_")
            sound = folder / f"{speed}_GoB_GS_BaLo_WA_{load}"
            statuses += _after(history, sound, path, fs=20_000, rpm=int(speed), bearing=bearing, point="DE")
        blamed = any(one.fault in PARTS and one.urgency in (PLAN, ACT) for one in statuses)
        yield claim(f"ADI: {kind} orders no work on the bearing", not blamed, _tally(statuses))


def simulated(seed: int, fault: str, device: str = "cpu") -> list[Diagnosis]:
    """The visits to one random machine. A fault grows by half a decibel a visit, from far under the noise."""
    rng = np.random.default_rng([seed, 14])
    usual, interval = rng.uniform(1200, 3600), _INTERVALS[seed % len(_INTERVALS)]
    visits = []
    for visit, (speed, load) in enumerate(rng.uniform(1 - VARIATION, 1 + VARIATION, (VISITS, 2))):
        made = mbt.simulate(
            fault if visit >= ONSET else "normal", rpm=usual * speed, seconds=max(1, round(2400 / usual)),
            snr_db=-25 + (visit - ONSET) / 2, seed=seed, visit=visit,
        )  # fmt: skip
        # The simulator keeps its level at any speed, which a machine does not.
        samples, time = made.samples * (load * speed), _START + visit * interval
        visits.append(replace(made, samples=samples, asset=f"{seed}", point=fault, time=time))
    return mbt.diagnose(visits, device=device)


def _courses(history: History) -> dict[tuple[str, str], list[Status]]:
    """Each simulated point's status after each of its visits."""
    statuses: dict[tuple[str, str], list[Status]] = {}
    for interval in _INTERVALS:
        times = [_START + visit * interval for visit in range(VISITS)]
        statuses |= {
            name: own for name, own in _replay(history, times).items() if [one.time for one in own] == times
        }
    return statuses


def false_alarms(history: History) -> tuple[dict[str, str], list[dict[str, object]]]:
    courses = _courses(history).values()
    wrong = [next((one for one in course if one.urgency in (PLAN, ACT)), None) for course in courses]
    rows = [_row(one) for one in wrong if one]
    urgencies = Counter(one.urgency for course in courses for one in course)
    shares = {urgency: count / urgencies.total() for urgency, count in urgencies.most_common()}
    evidence = f"{len(rows)} of {len(courses):,}; visits: " + ", ".join(
        f"{share:.2%} {urgency}" for urgency, share in shares.items()
    )
    text = "At most 1% of sound points ever reach plan, and 98% of their visits end ok"
    return claim(text, len(rows) <= 0.01 * len(courses) and shares.get(OK, 0) >= 0.98, evidence), rows


def early_warnings(history: History) -> tuple[dict[str, str], list[dict[str, object]]]:
    courses, rows, sizes = _courses(history), [], []
    for (asset, part), course in courses.items():
        lines = history.trend(asset, part)[part].to_numpy()
        growth = np.fmax.accumulate(lines / np.nanmedian(lines[:ONSET]))
        named = next((visit for visit, one in enumerate(course) if one.fault == part), None)
        if named is not None and growth[named] < 10:
            sizes.append(growth[named])
        else:
            rows.append(_row(course[min(int(np.count_nonzero(growth < 10)), VISITS - 1)]))
    evidence = f"{len(sizes)} of {len(courses):,}" + (
        f", at a median of {np.median(sizes):.1f} times" if sizes else ""
    )
    text = "95% of growing faults are named before their lines reach ten times the baseline"
    return claim(text, len(sizes) >= 0.95 * len(courses), evidence), rows


def _row(status: Status) -> dict[str, object]:
    return {
        "Seed": status.asset,
        "Truth": status.point,
        "Visit": status.visits,
        "Urgency": status.urgency,
        "Reason": status.reason,
    }
