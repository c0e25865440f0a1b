import json

import numpy as np
import pandas as pd
import pytest

import mbt

X = np.random.default_rng(0).standard_normal(300).round(4)
T = np.arange(300) / 8000
FRAME = pd.DataFrame({"time (s)": T, "x (g)": X, "y (g)": -X})
STAMPED = FRAME.iloc[:, 1:].assign(when=pd.Timestamp("2024-01-01") + pd.to_timedelta(T, "s"), site="A")
x, y = X.tolist(), (-X).tolist()
ABOUT = {"sample_rate": 8000, "unit": "g"}

FORMS = {
    "flat": json.dumps(ABOUT | {"x": x, "y": y, "gains": [1, 2], "ok": True, "note": None}),
    "deep": json.dumps({"meta": ABOUT, "payload": [{"axes": {"x": x, "y": y}}]}, indent=2),
    "channels": json.dumps([ABOUT | {"name": "x", "values": x}, ABOUT | {"name": "y", "values": y}]),
    "matrix": json.dumps(ABOUT | {"axes": ["x", "y"], "data": np.c_[X, -X].tolist()}),
    "rows with a header": json.dumps([list(FRAME), *FRAME.to_numpy().tolist()]),
    "nested rows": json.dumps(ABOUT | {"rows": [{"accel": {"x": one, "y": -one}} for one in x]}),
    "numbers as text": json.dumps({"fs": "8 kHz", "unit": "g", "x": x, "y": list(map(str, y))}),
    "lines": FRAME.to_json(orient="records", lines=True),
    "timestamps": STAMPED.to_json(orient="records", date_format="iso", date_unit="us"),
    **{orient: FRAME.to_json(orient=orient) for orient in ("columns", "records", "split", "index", "table")},
}


@pytest.mark.parametrize("form", FORMS)
def test_json_as_programs_write_it(tmp_path, form):
    (tmp_path / "a.json").write_text(FORMS[form], "utf-16" if form == "deep" else "utf-8")
    assert len(mbt.io.entries(tmp_path)[0].read()) == 2
    recording = mbt.read(tmp_path / "a.json", channel="y")
    np.testing.assert_array_equal(recording.samples, -X)
    assert (recording.fs, recording.unit) == (8000, "g")


def test_a_null_or_a_missing_key_is_a_missing_sample(tmp_path):
    for document in ([*x[:9], None, *x[10:]], [{} if i == 9 else {"x": one} for i, one in enumerate(x)]):
        (tmp_path / "a.json").write_text(json.dumps(document))
        with pytest.warns(mbt.io.FileWarning, match="data row 10"):
            np.testing.assert_array_equal(mbt.read(tmp_path / "a.json").samples[10:], X[10:])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FORMS["flat"][:-99], "truncated or damaged.*JSON"),
        ('{"gains": [1, 2, 3]}', "no array of 64 samples"),
        (json.dumps({"x": [*x, "overload"]}), "'overload', which is no number"),
        (json.dumps([{"t": t, "x": x[:32]} for t in range(99)]), "channels or a packet"),
        ("[" * 100_000, "cannot be read as JSON"),
    ],
    ids=range(5),
)
def test_what_json_cannot_give_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(mbt.InputError, match=cause):
        mbt.read(tmp_path / "a.json")


def test_a_folder_passes_over_settings_and_results(tmp_path):
    (tmp_path / "a.json").write_text(FORMS["flat"])
    (tmp_path / "settings.json").write_text(json.dumps(ABOUT))
    mbt.Diagnoses([mbt.Diagnosis(label="normal", reason="", fs=1)] * 300).to_json(tmp_path / "results.json")
    assert [entry.path.name for entry in mbt.io.entries(tmp_path)] == ["a.json"]
