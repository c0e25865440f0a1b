import dataclasses
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot

import mbt
from mbt.report import figure, packed_panels
from mbt.report.marks import SIGNAL, Axis, Curve, Dots, Label, Panel, Raster
from mbt_kernels.cwt import geometry

pyplot.switch_backend("agg")


def panel(diagnosis, title):
    return next(one for one in figure.panels_of(diagnosis) if one.title.startswith(title))


@pytest.mark.parametrize(
    ("kind", "view"), [("built-in", "Order map"), ("scalogram", "Scalogram"), ("features", "SHAP")]
)
def test_every_model_gets_its_view_with_marked_impacts_and_cursors_on_the_lines(
    diagnoses, machine, kind, view
):
    spectrum, stretch = (panel(diagnoses[kind], title) for title in ("Envelope", "The shaded"))
    assert figure.panels_of(diagnoses[kind])[-1].title.startswith(view)
    (impacts,) = (mark.points[:, 0] for mark in stretch.marks if isinstance(mark, Dots))
    assert len(impacts) >= 4
    assert np.median(np.abs(impacts[:, None] - machine.impact_times).min(axis=1)) < 1.5e-3
    _, outer, inner, _, trace = (
        mark.parts for mark in spectrum.marks if isinstance(mark, Curve) and not mark.fill
    )
    assert inner[0][0, 0] == pytest.approx(5.4152 * 1772 / 60, rel=0.02)
    hertz, level = trace[0][trace[0][:, 0] > 60].T
    assert min(abs(cursor[0, 0] / hertz[level.argmax()] - 1) for cursor in outer) < 0.02


@pytest.mark.parametrize("kind", ["built-in", "scalogram", "features"])
def test_plot_and_svg_draw_the_same_panels_also_from_a_packed_figure(diagnoses, kind):
    one = diagnoses[kind]
    light = dataclasses.replace(one, figure=figure.packed(one), evidence=None, samples=None)
    assert len(light.figure) < 18_000  # so that a thousand stay under 25 MB with their spectra
    counts = set()
    for shown in (one, light):
        text, drawn = shown.to_svg(), shown.plot()
        drawn.canvas.draw()
        written = {"".join(node.itertext()) for node in ElementTree.fromstring(text).iterfind(".//{*}text")}
        assert {axes.get_title("left") for axes in drawn.axes} <= written
        counts.add(len(drawn.axes))
        pyplot.close(drawn)
    assert len(counts) == 1


def test_plot_takes_a_range_a_scale_and_a_choice_of_panels(diagnoses):
    drawn = diagnoses["built-in"].plot(
        frequencies=(50, 400), scale="log", panels=["acceleration", "envelope"]
    )
    assert [axes.get_title("left").split()[0] for axes in drawn.axes] == ["Acceleration", "Envelope"]
    assert all(axes.get_xlim() == (50, 400) and axes.get_yscale() == "log" for axes in drawn.axes)
    assert len(mbt.plot(diagnoses["built-in"], panels="waveform").axes) == 2
    pyplot.close("all")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"frequencies": (400, 50)}, "a lower and a higher"),
        ({"frequencies": 400}, "a lower and a higher"),
        ({"frequencies": (0, np.nan)}, "a lower and a higher"),
        ({"frequencies": (1e6, 2e6), "panels": "velocity"}, "no velocity to draw between"),
        ({"scale": "dB"}, "'linear' or 'log'"),
        ({"panels": ["spectrum"]}, "one or more of velocity"),
        ({"panels": []}, "one or more of velocity"),
    ],
)
def test_plot_names_the_option_that_is_wrong(diagnoses, options, cause):
    with pytest.raises(mbt.InputError, match=cause):
        diagnoses["built-in"].plot(**options)


def test_the_parts_cursors_differ_without_their_colours(diagnoses):
    marks = panel(diagnoses["built-in"], "Envelope").marks
    dashes = [mark.dash for mark in marks if isinstance(mark, Curve) and mark.colour != SIGNAL]
    assert len(set(dashes)) == len(dashes) == 4
    assert {"BPFO", "BPFI", "2\u00d7BSF"} <= {mark.text for mark in marks if isinstance(mark, Label)}


def test_the_traceback_lies_where_its_axes_say(diagnoses):
    view = panel(diagnoses["scalogram"], "Scalogram")
    assert isinstance(view.marks[0], Raster)
    (outline,) = view.marks[1].parts
    assert outline[:, 0].min() == pytest.approx(0.5 + 768 / 12_000, abs=1e-3)
    assert 10 ** outline[:, 1].min() == pytest.approx(geometry.frequencies(12_000)[64], rel=0.05)


def test_the_shap_bars_add_up(diagnoses):
    bars = [part[1, 0] for mark in panel(diagnoses["features"], "SHAP").marks for part in mark.parts]
    assert sum(bars) == pytest.approx(np.linspace(-0.05, 0.1, 23).sum())


def test_packing_a_long_trace_keeps_a_peak_of_one_sample():
    points = np.c_[np.arange(100_000), np.zeros(100_000)]
    points[61_234, 1] = 1
    whole = Panel("", Axis("", 0, 1e5), Axis("", 0, 1), [Curve([points], "red")])
    (back,) = packed_panels.unpacked(packed_panels.packed({"waveform": [whole]}))["waveform"]
    (trace,) = back.marks[0].parts
    assert len(trace) <= 2000 and trace[trace[:, 1].argmax()] == pytest.approx([61_234, 1], rel=0.002)


@pytest.mark.parametrize("kind", ["built-in", "features"])
def test_the_envelope_spectrum_is_in_the_unit_of_the_signal(diagnoses, kind):
    t = np.arange(24_000) / 12_000
    noise = 0.05 * np.random.default_rng(0).standard_normal(len(t))
    samples = 1e-3 * (5 + noise + (1 + 0.8 * np.cos(2 * np.pi * 106 * t)) * np.cos(2 * np.pi * 3500 * t))
    (one,) = mbt.diagnose(samples, fs=12_000, rpm=1772, bearing="6205", unit="g", explain=True, device="cpu")
    if kind != "built-in":
        one = dataclasses.replace(
            one, evidence=dataclasses.replace(diagnoses[kind].evidence, samples=samples)
        )
    spectrum = panel(one, "Envelope")
    (trace,) = next(mark.parts for mark in spectrum.marks if mark.colour == SIGNAL)
    hertz, amplitude = trace[trace[:, 1].argmax()]
    # A wavelet's band passes the sidebands at a little less than their full size.
    assert hertz == pytest.approx(106, abs=0.5) and 0.6e-3 < amplitude < 0.82e-3 and spectrum.y.label == "g"


def test_a_changing_speed_is_drawn():
    machine = mbt.simulate("inner", drift=0.2, snr_db=6)
    rpm = np.gradient(machine.turns) * machine.fs * 60
    (one,) = mbt.diagnose(dataclasses.replace(machine, rpm=rpm), explain=True, device="cpu")
    seconds, drawn = panel(one, "Shaft speed").marks[0].parts[0].T
    assert drawn == pytest.approx(rpm[(seconds * machine.fs).astype(int)], rel=0.02)


@pytest.mark.parametrize(
    "samples",
    [[], [1.0], [np.nan] * 9, [0, np.inf, 1], [1e9] * 5000, np.full(9, -32768, "i2"), [1e308, -1e308]],
)
def test_bad_data_is_drawn_too(samples):
    one = mbt.Diagnosis(label="bad-data", reason="", fs=8000.0, samples=np.asarray(samples))
    assert "Waveform" in "".join(ElementTree.fromstring(one.to_svg()).itertext())
    (whole,) = packed_panels.unpacked(figure.packed(one))["waveform"]
    assert np.isfinite(whole.marks[0].parts[0]).all() and whole.y.low < whole.y.high


@pytest.mark.parametrize(("rpm", "seconds"), [(1500, 2), (60, 30)])
def test_the_velocity_spectrum_is_in_mm_per_s_with_cursors_on_the_shaft_harmonics(rpm, seconds):
    t, hertz = np.arange(4000 * seconds) / 4000, rpm / 60
    in_g = 4 * np.sqrt(2) * 2 * np.pi * hertz * np.cos(2 * np.pi * hertz * t) / 9806.65  # 4 mm/s RMS at 1x
    in_g += 1e-5 * np.random.default_rng(0).standard_normal(len(t))
    (one,) = mbt.diagnose(in_g, fs=4000, rpm=rpm, unit="g", explain=True, device="cpu")
    spectrum = panel(one, "Velocity")
    (trace,) = spectrum.marks[-1].parts
    assert trace[0, 0] < 0.5 * hertz and "mm/s" in spectrum.y.label
    assert trace[trace[:, 1].argmax()] == pytest.approx([hertz, 4], rel=0.04)
    labels = {mark.text[:-1]: mark.x for mark in spectrum.marks if isinstance(mark, Label)}
    assert [labels["1"], labels["2"]] == pytest.approx([hertz, 2 * hertz], rel=0.01)


def test_an_estimated_bearing_gets_ranges_in_place_of_cursors(diagnoses):
    estimated = dataclasses.replace(diagnoses["features"], bearing=mbt.Bearing.estimate("6309"), rpm=60.0)
    _, outer, *others = panel(estimated, "Envelope").marks
    assert [(part[0, 0], part[1, 0]) for part in outer.parts] == list(
        estimated.bearing.strike_ranges["outer"]
    )
    assert all(mark.fill for mark in others if isinstance(mark, Curve) and mark.colour != SIGNAL)
