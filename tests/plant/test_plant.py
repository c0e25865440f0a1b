import copy
import json
import math
import random
from pathlib import Path

import numpy as np
import pytest

import mbt
from mbt.cli import main

PLANT = {
    "mains": 50,
    "machines": {
        "Pump 1": {
            "rpm": 1485,
            "iso_class": "medium-rigid",
            "shafts": {
                "motor": {"poles": 4, "bars": 46},
                "pump": {"from": "motor", "teeth": [23, 19], "vanes": 5},
                "fan": {"from": "pump", "pulleys": [160, 280], "belt": 1800},
            },
            "points": {
                "Motor DE": {
                    "bearing": "6205",
                    "fs": 12_000,
                    "unit": "mV",
                    "sensitivity": "100 mV/mg",
                    "files": "{asset}/M_*",
                },
                "Pump DE": {
                    "shaft": "pump",
                    "bearing": "6203",
                    "fs": 12_000,
                    "unit": "mg",
                    "files": "**/{asset}/**/P_*",
                },
            },
        },
        "Pump 10": {"like": "Pump 1", "zones": [0.001, 0.002, 50], "limits": {"plan": 3}},
    },
}
PUMP_RPM = 1485 * 23 / 19


def changed(path, value):
    plant = inner = copy.deepcopy(PLANT)
    *parents, last = path.split("/")
    for key in parents:
        inner = inner[key]
    inner[last] = value
    return plant


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {as_toml(inner)}' for key, inner in value.items()) + "}"
    return json.dumps(value)


@pytest.fixture
def plant_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plant.toml").write_text("\n".join(f"{key} = {as_toml(value)}" for key, value in PLANT.items()))
    return "plant.toml"


ONE = "machines/Pump 1"
MISTAKES = {
    "main": (50, "did you mean 'mains'"),
    f"{ONE}/rmp": (1, "machines.\"Pump 1\": There is no key 'rmp': did you mean 'rpm'"),
    f"{ONE}/rpm": (2970, "shafts.motor: A motor of 4 poles runs just under 1,500"),
    f"{ONE}/zones": ([1, 2, 3], "iso_class or zones"),
    f"{ONE}/limits": ({"plann": 3}, "limits: There is no limit 'plann': did you mean 'plan'"),
    f"{ONE}/shafts/pump/teeth": ([23], "shafts.pump.teeth: List should have at least 2"),
    f"{ONE}/shafts/pump/vane": (5, "did you mean 'vanes'"),
    f"{ONE}/shafts/pump/from": ("fan", "drive each other"),
    f"{ONE}/shafts/fan/from": ("motr", "fan.from: There is no shaft 'motr': did you mean 'motor'"),
    f"{ONE}/shafts/fan/belt": (1.8, "in one unit"),
    f"{ONE}/shafts/motor/poles": (3, "even number"),
    f"{ONE}/points/Pump DE/shaft": ("pmp", "points.\"Pump DE\".shaft: There is no shaft 'pmp'"),
    f"{ONE}/points/Pump DE/bearing": ("?", '"Pump 1".points."Pump DE": Unknown bearing'),
    f"{ONE}/points/Pump DE/sensitivity": ("100 mV/g", "need no sensitivity"),
    f"{ONE}/points/pump  de": ({}, "one name"),
    f"{ONE}/shafts/pump/blades": (5, "The choices are from, teeth"),
    f"{ONE}/points/Pump DE/rpm": (1797, "that of the first shaft"),
    f"{ONE}/points/Pump DE/files": ("{machine}/*", "no placeholder 'machine'"),
    f"{ONE}/points/Motor DE/files": ("M_*", "is the pattern of 'Pump 1' too"),
    "machines/Pump 10/like": ("Pump 10", "in turn like"),
    "machines/Pump 10/zones": ([3, 2, 1], "three rising velocities"),
    "machines": ({}, "machines: Dictionary should have at least 1"),
}


@pytest.mark.parametrize("path", MISTAKES)
def test_a_mistake_names_its_place(path):
    value, told = MISTAKES[path]
    with pytest.raises(mbt.InputError) as error:
        mbt.Plant(changed(path, value))
    assert told in str(error.value)


def test_any_value_anywhere_gives_a_plant_or_our_own_error():
    def places(table, path=""):
        for key, value in table.items():
            yield path + key
            if isinstance(value, dict):
                yield from places(value, f"{path}{key}/")

    values = [
        0,
        -1,
        1e400,
        math.nan,
        True,
        "",
        "x",
        [],
        [0, 0],
        [[1]],
        ["a", 1],
        {},
        {"a": {}},
        [{"bpfo": "x"}],
    ]
    refused = 0
    for path in places(PLANT):
        for value in values:
            try:
                mbt.Plant(changed(path, value))
            except mbt.InputError:
                refused += 1
    assert refused > 300


@pytest.mark.parametrize("seed", range(10))
def test_every_speed_follows_from_the_first(seed):
    rng, shafts, speeds = random.Random(seed), {"0": {}}, {"0": 1.0}
    for name in "1234":
        driver, sizes, drive = (
            rng.choice(list(shafts)),
            rng.sample(range(15, 99), 2),
            rng.choice(["teeth", "pulleys", None]),
        )
        shafts[name] = {"from": driver} | ({drive: sizes} if drive else {})
        speeds[name] = speeds[driver] * (sizes[0] / sizes[1] if drive else 1)
    shuffled = {"0": {}} | dict(rng.sample(list(shafts.items()), len(shafts)))
    plant = mbt.Plant(
        {"machines": {"m": {"shafts": shuffled, "points": {name: {"shaft": name} for name in shafts}}}}
    )
    assert {name: plant.options("m", name).mounting.ratio for name in shafts} == pytest.approx(speeds)


@pytest.mark.parametrize("speed", ["plant", "stated", "range", "samples", "tacho"])
def test_a_speed_is_that_of_the_first_shaft_however_it_is_given(speed):
    made = mbt.simulate("inner", rpm=PUMP_RPM, bearing="6203", seed=3, drift=0)
    options = {
        "stated": {"rpm": 1470},
        "range": {"rpm": (1300, 1700)},
        "samples": {"rpm": np.full(len(made.samples), 1485.0)},
        "tacho": {"tacho": np.sin(2 * np.pi * made.turns * 19 / 23) > 0},
    }.get(speed, {})
    (found,) = mbt.diagnose(made.samples, plant=PLANT, asset="pump 1", point="pump de", **options)
    assert (found.label, found.asset, found.point) == ("inner", "pump 1", "pump de")
    assert found.rpm == pytest.approx(PUMP_RPM, rel=0.005)


def test_sensitivity_scales_volts_and_counts_and_guesses_no_unit():
    x = mbt.simulate("normal").samples
    (plain,) = mbt.diagnose(x, fs=12_000, unit="g")
    for samples, unit, sensitivity in [
        (x * 100, "mV", "100 mV/g"),
        (x / 10, "V", "100mV/g"),
        (x * 0.1000278, "volts", "10,2 mV/(m/s²)"),
        ((x * 2048).astype(np.int16), None, "2048 LSB/g"),
    ]:
        for batch in (samples, mbt.Recording(samples, 12_000)):
            (found,) = mbt.diagnose(batch, fs=12_000, unit=unit, sensitivity=sensitivity)
            assert found.levels.velocity_rms == pytest.approx(plain.levels.velocity_rms, rel=2e-3)
    wrong = {
        "V or in mV": {"sensitivity": "100 mV/g"},
        "is no unit": {"unit": "100mV/g"},
        "need no sensitivity": {"unit": "g", "sensitivity": "100 mV/g"},
        "cannot convert": {"unit": "counts", "sensitivity": "100 mV/g"},
        "such as": {"unit": "V", "sensitivity": "100"},
        "decimals or thousands": {"sensitivity": "16,384 counts/g"},
    }
    for cause, options in wrong.items():
        with pytest.raises(mbt.InputError, match=cause):
            mbt.diagnose(x, fs=12_000, **options)


def test_sensitivity_is_a_manifest_column(tmp_path):
    np.save(tmp_path / "a.npy", x := mbt.simulate("normal").samples)
    (tmp_path / "route.csv").write_text("file,fs,unit,sensitivity\na.npy,12000,V,500 mV/g\n")
    (found,) = mbt.diagnose(tmp_path / "route.csv")
    assert found.unit == "g" and found.levels.rms == pytest.approx(2 * x.std(), rel=1e-3)


def save(name, samples):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    np.save(name, samples)


def test_the_monthly_job_names_stray_files_and_unvisited_points(plant_file, capsys):
    motor = 100 * mbt.simulate("normal", rpm=1485, seed=1).samples
    for asset in ("Pump 1", "pump 10", "Pump 11"):
        save(f"routes/{asset}/M_2024-03-15.npy", motor)
    save("routes/Pump 1/old/P_2024-03-15.npy", mbt.simulate("outer", rpm=PUMP_RPM, bearing="6203").samples)
    assert (
        main(["track", "routes", "--plant", plant_file, "--history", "plant.db", "--json", "--workers", "1"])
        == 3
    )
    out, err = capsys.readouterr()
    assert {(one["asset"], one["point"]): (one["urgency"], one["zone"]) for one in json.loads(out)} == {
        ("Pump 1", "Pump DE"): ("plan", "A"),
        ("Pump 10", "Motor DE"): ("plan", "C"),
        ("Pump 1", "Motor DE"): ("ok", "A"),
    }
    assert "Pump 11/M_2024-03-15.npy belongs to no point" in err.replace("\\", "/")
    assert err.count("No file for") == 1 and "No file for: Pump 10 · Pump DE" in err


def test_a_machines_own_limits_are_kept_with_its_history(tmp_path):
    history, sound = mbt.History(tmp_path / "plant.db"), mbt.simulate("normal", rpm=1485, seed=1).samples
    plant = changed("machines/Pump 10", {"like": "Pump 1", "limits": {"plan": 3}})
    for asset in plant["machines"]:
        times = [f"2024-0{month}-01" for month in range(1, 5)]
        history.add(np.outer([1, 1, 3.5, 3.5], sound), plant=plant, asset=asset, point="Motor DE", time=times)
    assert {one.asset: one.urgency for one in mbt.History(history.path).status()} == {
        "Pump 10": "plan",
        "Pump 1": "watch",
    }


def test_a_file_can_name_its_point_by_its_content_or_its_channels(plant_file):
    x = mbt.simulate("outer", rpm=1485).samples
    Path("a.json").write_text(json.dumps({"asset": "pump 1", "point": "Motor DE", "samples": x.tolist()}))
    np.savez("b.npz", **{"Motor DE": x, "Pump DE": x, "Spare": x})
    (own,) = mbt.diagnose_files("a.json", plant=plant_file, workers=1)
    assert (own.asset, own.point, own.label, own.unit) == ("Pump 1", "Motor DE", "outer", "mg")
    motor, pump, spare = mbt.diagnose("b.npz", plant=plant_file, asset="Pump 1")
    assert (motor.point, pump.point) == ("Motor DE", "Pump DE") and "has no point 'Spare'" in spare.reason


def test_a_json_file_states_its_own_asset_point_and_bearing(tmp_path):
    about = {"asset": "fan", "point": "DE", "bearing": 6205, "fs": 12_000, "rpm": 1772}
    (tmp_path / "a.json").write_text(json.dumps(about | {"samples": mbt.simulate("inner").samples.tolist()}))
    (found,) = mbt.diagnose(tmp_path / "a.json")
    assert (found.asset, found.point, found.label) == ("fan", "DE", "inner")


def test_a_file_that_fits_two_machines_is_refused(plant_file):
    save("Pump 1/Pump 10/P_1.npy", mbt.simulate("normal").samples)
    with pytest.raises(mbt.InputError, match="make their patterns differ"):
        mbt.diagnose("Pump 1", plant=plant_file)


def test_the_plant_goes_to_a_cluster(plant_file):
    distributed = pytest.importorskip("distributed")
    x = mbt.simulate("outer", rpm=1485).samples
    save("Pump 1/M_1.npy", x)
    Path("Pump 1/a.json").write_text(
        json.dumps({"asset": "Pump 10", "point": "Motor DE", "samples": x.tolist()})
    )
    with distributed.Client(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as client:
        found = mbt.diagnose_files("Pump 1", plant=plant_file, client=client, progress=False)
    assert [(one.asset, one.label) for one in found] == [("Pump 1", "outer"), ("Pump 10", "outer")]


def test_mbt_plant_prints_each_points_speeds_and_rates(plant_file, capsys):
    assert (
        main(["plant", plant_file]) == 0
        and "Pump 10 · Pump DE: on the pump, at 1797.6 rpm" in capsys.readouterr().out
    )
    main(["plant", plant_file, "--json"])
    rates = {
        (one["name"], one["shaft"]): np.mean(one["hertz"])
        for one in json.loads(capsys.readouterr().out)[0]["rates"]
    }
    expected = {
        ("mesh", "pump"): 23 * 24.75,
        ("vane pass", "pump"): 5 * PUMP_RPM / 60,
        ("belt", "fan"): math.pi * 160 * PUMP_RPM / 60 / 1800,
        ("hum", "motor"): 100,
        ("bar pass", "motor"): 46 * 24.75,
    }
    assert {name: rates[name] for name in expected} == pytest.approx(expected)
    Path(plant_file).write_text("[machines.a\n")
    assert main(["plant", plant_file]) == 2 and "line 1" in capsys.readouterr().err
