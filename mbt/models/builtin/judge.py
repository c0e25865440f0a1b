"""One stretch through `measure`, `detect` and `decide`: for rows that stand alone, or for a sensor's axes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mbt.analysis import levels
from mbt.core.machine import Rate
from mbt.core.recording import Block
from mbt.models.builtin import decide, detect, sensor
from mbt.models.builtin.decide import Decision, Stated
from mbt.models.builtin.measure import Networks, Wanted, at_speed_of, measure
from mbt.models.builtin.measurement import Measurement
from mbt.models.builtin.setting import Kinematics, Speed, kinematics
from mbt.models.builtin.stretches import Stretch
from mbt_kernels.arrays import Array


class Rows(NamedTuple):
    """Recordings of one stretch, and what is known of them."""

    samples: Array  # (n, time)
    stated: Stated
    parts: Kinematics
    stretch: Stretch
    rates: tuple[Rate, ...]  # of the machine's other parts
    keeps_spectra: bool

    @classmethod
    def of(cls, samples: Array, stretch: Stretch, block: Block) -> "Rows":
        given = block.bearing or ()
        bearings = tuple(dict.fromkeys(given)) if isinstance(given, tuple) else (given,)
        rpm = stretch.speed and stretch.speed.high
        parts = kinematics(bearings)
        fastest = parts.fastest_order * rpm / 60 if rpm and bearings else None
        seconds = samples.shape[1] / block.fs
        revolutions = math.inf if rpm is None else seconds * rpm / 60
        stated = Stated(block.fs, seconds, rpm, revolutions, bool(bearings), fastest, block.unit)
        if decide.obstacle(stated) or stated.revolutions < levels.LEAST_REVOLUTIONS:
            stretch = Stretch(stretch.span, None)  # The levels and any impacts are still reported.
        rates = block.mounting.rates if block.mounting else ()
        return cls(samples, stated, parts, stretch, rates, block.keeps_spectra)

    def measured(self, networks: Networks, keep: bool) -> tuple[list[Measurement], levels.Spectra]:
        (_, speed, angle), wanted = self.stretch, Wanted(networks, keep, self.keeps_spectra)
        return measure(self.samples, self.stated.fs, speed, self.parts, wanted, angle, self.rates)

    def unsearched(self) -> "Rows":
        """The same, for a search that leaves the shaft's lines aside."""
        speed: Speed | None = self.stretch.speed and self.stretch.speed._replace(unsearched=True)
        return self._replace(stretch=self.stretch._replace(speed=speed))


class Verdict(NamedTuple):
    """On one sensor."""

    joint: Decision
    axes: list[Decision]  # what each would say alone, at the sensor's speed
    spectra: list[levels.Spectra]


class Judge(NamedTuple):
    networks: Networks
    calibration: detect.Terms

    def apart(self, rows: Rows, keep: bool) -> tuple[list[Decision], levels.Spectra]:
        """keep: whether the decisions hold spectra for evidence.

        The levels' spectra are valid until this thread measures again.
        """
        measured, spectra = rows.measured(self.networks, keep)
        decisions = [self._decided(rows.stated, each) for each in measured]
        for row, decision in enumerate(decisions):
            if decision.case.fits_stated_speed:
                spectra = spectra._replace(power=spectra.power.copy())  # The next spectra take its place.
                again = self._look([rows._replace(samples=rows.samples[row : row + 1]).unsearched()], keep)
                decisions[row] = again.joint if again.joint.faults else decision
        return decisions, spectra

    def together(self, axes: Sequence[Rows], keep: bool) -> Verdict:
        """Each of `axes` has one row."""
        verdict = self._look(axes, keep)
        if verdict.joint.case.fits_stated_speed:
            again = self._look([axis.unsearched() for axis in axes], keep)
            return again if again.joint.faults else verdict
        return verdict

    def _look(self, axes: Sequence[Rows], keep: bool) -> Verdict:
        measured, spectra = [], []
        for axis in axes:
            (own,), overall = axis.measured(self.networks, keep or len(axes) > 1)
            measured.append(own)
            # The next axis's spectra take the place of this one's, unless they were kept.
            spectra.append(overall._replace(power=own.spectra.power if own.spectra else overall.power.copy()))
        if leader := sensor.leader(measured):
            measured = [
                at_speed_of(leader, own, axis.samples, self.networks)
                for own, axis in zip(measured, axes, strict=True)
            ]
        decisions = [self._decided(axis.stated, each) for axis, each in zip(axes, measured, strict=True)]
        return Verdict(sensor.together(decisions), decisions, spectra)

    def _decided(self, stated: Stated, measured: Measurement) -> Decision:
        return decide.decide(stated, measured, detect.probabilities(self.calibration, measured))
