import numpy as np
import pytest

import mbt


def envelope_line(record, hz):
    """The envelope spectrum near `hz` over its median, by a route that shares nothing with the product."""
    spectrum = np.fft.rfft(record.samples)
    frequencies = np.fft.rfftfreq(len(record.samples), 1 / record.fs)
    spectrum[np.abs(frequencies / record.resonance - 1) > 0.3] = 0
    envelope = np.abs(np.fft.ifft(spectrum, len(record.samples)))
    lines = np.abs(np.fft.rfft((envelope - envelope.mean()) * np.hanning(len(envelope))))
    return lines[np.abs(frequencies - hz) < 1].max() / np.median(lines[np.abs(frequencies - hz) < 50])


def test_defaults_give_a_complete_recording_and_seeds_repeat():
    record = mbt.simulate()
    assert isinstance(record, mbt.Recording)
    assert record.fs and record.rpm and record.bearing
    np.testing.assert_array_equal(record.samples, mbt.simulate().samples)
    assert not np.array_equal(record.samples, mbt.simulate(seed=1).samples)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("part", ["inner", "outer", "ball"])
def test_impacts_repeat_at_the_parts_rate_with_its_sidebands(part, seed):
    record = mbt.simulate(part, seed=seed, snr_db=10, drift=0)
    shaft, rate = record.rpm / 60, record.strike_hz[part]
    assert rate == pytest.approx(record.bearing.strike_orders[part] * shaft, rel=0.01)
    assert np.median(np.diff(record.impact_times)) == pytest.approx(1 / rate, rel=0.01)
    assert envelope_line(record, rate) > 10
    assert envelope_line(record, rate + record.bearing.sideband_orders[part] * shaft) > 4


def test_the_signal_rings_just_after_each_stated_impact():
    record = mbt.simulate("outer", snr_db=20, resonance=3000)
    starts = np.round(record.impact_times[1:-1] * record.fs).astype(int)[:, None]
    before, after = record.samples[starts - np.arange(4, 12)], record.samples[starts + np.arange(8)]
    assert after.std() > 5 * before.std()


def test_snr_is_the_faults_power_over_the_unit_noise():
    fault = mbt.simulate("outer", snr_db=-6).samples - mbt.simulate("normal").samples
    assert 10 * np.log10(np.mean(fault**2)) == pytest.approx(-6, abs=0.01)


def test_healthy_and_compound_machines():
    assert mbt.simulate("normal").impact_times.size == 0
    both = mbt.simulate("inner+outer")
    assert both.faults == ("inner", "outer")
    np.testing.assert_array_equal(both.samples, mbt.simulate(["inner", "outer"]).samples)


@pytest.mark.parametrize(
    "options", [{"fs": 8000, "rpm": 10_000}, {"fs": 100_000, "rpm": 100, "seconds": 0.2}, {"seconds": 0.001}]
)
def test_harsh_machines_stay_finite_at_the_extremes(options):
    for seed in range(25):
        assert np.isfinite(mbt.simulate("ball+inner", seed=seed, harsh=True, **options).samples).all()


@pytest.mark.parametrize(
    "options",
    [{"fault": "seal"}, {"fault": 3}, {"fs": 0}, {"fs": 100}, {"seconds": 1e9}, {"snr_db": float("nan")},
     {"seed": -1}, {"resonance": 7000}, {"drift": 2}, {"bearing": "1234"}],
)  # fmt: skip
def test_wrong_options_are_refused(options):
    with pytest.raises(mbt.InputError):
        mbt.simulate(**options)


@pytest.mark.parametrize("seed", range(4))
def test_visits_share_the_machine_and_a_fault_only_adds_to_it(seed):
    def visit(fault, number, **options):
        return mbt.simulate(fault, seed=seed, visit=number, seconds=2, **options)

    sound, small, large = visit("normal", 1), visit("outer", 1, snr_db=-20), visit("outer", 1, snr_db=0)
    np.testing.assert_allclose(large.samples - sound.samples, 10 * (small.samples - sound.samples), atol=1e-4)
    later = visit("normal", 2, rpm=1650)
    assert later.resonance == sound.resonance
    assert later.samples.std() == pytest.approx(sound.samples.std(), rel=0.05)
    assert abs(np.corrcoef(np.diff(later.samples), np.diff(sound.samples))[0, 1]) < 0.6
