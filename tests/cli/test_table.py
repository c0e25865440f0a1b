import io
import re
from datetime import datetime

import mbt
from mbt.cli.commands import _table
from mbt.core.levels import NO_UNIT, Levels
from mbt.core.status import Status


class Screen(io.StringIO):
    def isatty(self):
        return True


def row(label="normal", velocity=None, **fields):
    faults = () if label == "normal" else (label,)
    levels = Levels(1.0, 3.0, velocity)
    return mbt.Diagnosis(label=label, faults=faults, levels=levels, **{"reason": "Because."} | fields)


def printed(diagnoses, stream=None, **options):
    stream = stream or io.StringIO()
    results = mbt.Diagnoses(diagnoses)
    _table.show(results, _table.latest_states(results), stream, **options)
    return stream.getvalue()


def test_a_sound_bearing_on_a_shaking_machine_comes_first():
    lines = printed([row("outer", source="plant/pump.csv"), row(velocity=25, source="plant/fan.csv")])
    assert [line.split()[1:4] for line in lines.splitlines()[1:3]] == [
        ["normal", "act", "fan.csv"],
        ["outer", "plan", "pump.csv"],
    ]
    assert "1 act, 1 plan" in lines


def test_a_missing_unit_is_mentioned_once_and_other_notes_on_their_rows():
    lines = printed([row(notes=(NO_UNIT,)), row(notes=("Odd rate.", NO_UNIT)), row(velocity=1)])
    assert lines.count(NO_UNIT) == 1 and "2 of 3" in lines and "Because. Note: Odd rate." in lines


def test_a_screen_gets_the_worst_rows_wrapped_and_no_control_codes_from_names(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("NO_COLOR", raising=False)
    rows = [row(source="\x1b]0;a\x07", reason="word " * 40)] * 40 + [row("inner", source="worn")]
    text = printed(rows, Screen())
    assert "11 more" in text and text.index("worn") < text.index("normal") and "\x1b[32mok\x1b[0m" in text
    plain = re.sub(r"\x1b\[[\d;]+m", "", text)
    assert "\x1b" not in plain and max(map(len, plain.splitlines())) <= 80
    assert "more" not in printed(rows, Screen(), everything=True) + printed(rows)


def test_dated_recordings_end_with_the_latest_state():
    visits = {"pump": ["outer", "outer", "normal"], "fan": ["normal", "inner", "inner"]}
    rows = [
        row(label, asset=asset, time=datetime(2025, month, 1), fs=12_000.0, model="built-in")
        for asset, labels in visits.items()
        for month, label in enumerate(labels, 1)
    ]
    states = printed(rows).partition("latest state")[2].splitlines()[2:4]
    assert [line.split()[1:3] for line in states] == [["plan", "fan"], ["ok", "pump"]]
    assert "verdict" in printed(rows) and "verdict" not in printed(rows, Screen())


def test_statuses_take_one_line_each_in_a_pipe():
    stream = io.StringIO()
    status = Status(asset="a\nb", point="DE", urgency="act", change="worse", reason="Outer race.")
    _table.show_statuses([status] * 2, stream)
    _, first, _, _, last = stream.getvalue().splitlines()
    assert first.split() == ["1", "act", r"a\nb", "·", "DE", "worse", "Outer", "race."]
    assert last == "2 points: 2 act."
