"""Data for a page, as compact text: a JSON outline, a zero and the codes of its arrays, deflated, in base64.

`scripts/unpacking.js` reads it.
"""

import base64
import json
import math
import zlib
from typing import Any

import numpy as np
import orjson

_DECIBELS = 0.3  # a code's least step. An amplitude is then right to 2%, and at twice that step to 3.5%.
_LEAST_SHARE = 10 ** (-152.9 / 20)  # which 255 steps of twice that span


class Packer:
    """Its methods give what stands for an array in the outline."""

    def __init__(self) -> None:
        self._codes = bytearray()

    def rising(self, values: np.ndarray) -> dict[str, Any]:
        """Values that never fall, each right to a quarter of their least step."""
        steps = np.diff(values)
        step = max(steps[steps > 0].min(initial=math.inf) / 2, steps.max(initial=0) / 65_000)
        step = step if math.isfinite(step) else 1.0
        counts = np.rint((values - values[0]) / step)
        return self._add("steps", np.diff(counts, prepend=0).astype("<u2"), values[0], step)

    def levels(self, values: np.ndarray, count: int = 256) -> dict[str, Any]:
        """In `count` equal levels from the least value to the most."""
        least = values.min()
        step = (values.max() - least) / (count - 1) or 1.0
        return self._add("levels", np.rint((values.ravel() - least) / step).astype(np.uint8), least, step)

    def amplitudes(self, spectra: np.ndarray) -> list[dict[str, Any]]:
        """Each row in decibels under its highest. What lies over 153 dB under that is raised to there."""
        highest = spectra.max(axis=1, keepdims=True)
        shares = (spectra / np.where(highest > 0, highest, 1)).astype(np.float32)
        under = -20 * np.log10(np.maximum(shares, _LEAST_SHARE))
        steps = np.maximum(_DECIBELS, np.ceil(under.max(axis=1).astype(float) / 25.5) / 10)
        codes = np.rint(under / steps[:, None].astype(np.float32)).astype(np.uint8)
        # Digits are dear: a thinned spectrum's codes take hardly more room than these two numbers in full.
        return [
            self._add("decibels", row, float(f"{most:.4g}"), step)
            for row, most, step in zip(codes, highest[:, 0].tolist(), steps.tolist(), strict=True)
        ]

    def _add(self, coding: str, codes: np.ndarray, origin: float, step: float) -> dict[str, Any]:
        start = len(self._codes)
        self._codes += codes.tobytes()
        return {"coded": [coding, start, len(codes), origin, step]}

    def text(self, outline: object) -> str:
        written = orjson.dumps(outline, option=orjson.OPT_SERIALIZE_NUMPY)
        return deflated(written + b"\0" + self._codes)


def deflated(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()


def unpacked(text: str) -> Any:
    """The outline, with its arrays."""
    outline, _, codes = zlib.decompress(base64.b64decode(text)).partition(b"\0")

    def decoded(fields: dict[str, Any]) -> Any:
        if "coded" not in fields:
            return fields
        coding, start, count, origin, step = fields["coded"]
        if coding == "steps":
            return origin + step * np.frombuffer(codes, "<u2", count, start).cumsum()
        steps = step * np.frombuffer(codes, np.uint8, count, start)
        return origin + steps if coding == "levels" else origin * 10 ** (-steps / 20)

    return json.loads(outline, object_hook=decoded)
