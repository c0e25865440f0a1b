import pandas as pd
import pytest

import mbt
from mbt.io.directions import sensor


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("x,y,z", ""),
        ("ax,ay,az", ""),
        ("AccX,AccY,AccZ", ""),
        ("X-axis,Y-axis", ""),
        ("DE x,DE_y,DE-Z axis", "DE"),
        ("x (g),y (g)", ""),
        ("Acceleration x (m/s^2),Acceleration y (m/s^2)", "Acceleration"),
        ("X_motor,Y_motor", "motor"),
        ("H,V,A", ""),
        ("H (g),V (g),A (g)", ""),
        ("DE (H),DE (V),DE (A)", "DE"),
        ("DE_H,DE_V,DE_A", "DE"),
        ("IH,IV,IA", "I"),
        ("2H,2V,2A", "2"),
        ("H1,V1", "1"),
        ("Pump horizontal,Pump vertical,Pump axial", "Pump"),
        ("DE H", "DE"),
        ("R,T,A", ""),
        ("Fan R (g),Fan T (g),Fan A (g)", "Fan"),
        ("R,S,T", None),
        ("T1,A1", None),
        ("A,B,C", None),
        ("A,B,C,D,E,F,G,H", None),
        ("Ch A,Ch B", None),
        ("A", None),
        ("DE (V),FE (V)", None),
        ("DE,NDE,BA", None),
        ("0,1,2", None),
        ("gearbox,body", None),
    ],
)
def test_axes_share_their_sensors_name(names, expected):
    names = tuple(names.split(","))
    assert {sensor(name, names) for name in names} == {expected}


def test_a_file_may_hold_two_sensors_and_a_phase_is_still_a_current():
    x = mbt.simulate().samples
    both = mbt.diagnose(pd.DataFrame(dict.fromkeys(["IH", "OH", "IV", "OV", "IA"], x)), fs=12_000)
    assert [one.sensor for one in both] == ["I", "O", "I", "O", "I"]
    phases = mbt.diagnose(pd.DataFrame(dict.fromkeys(["DE", "IA", "IB", "IU", "IV"], x)), fs=12_000)
    assert [(one.channel, one.sensor) for one in phases] == [("DE", None)]
