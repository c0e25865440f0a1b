"""The scalogram's filters: each group of rows, a row to a lane, in the cheapest form that is exact enough."""

import functools
from typing import NamedTuple

import numpy as np

from mbt_kernels._cpu.simd import LANES, aligned
from mbt_kernels.cwt import bank, filters, narrow
from mbt_kernels.cwt.geometry import WINDOW, row_scales

LONGEST = 2 * WINDOW  # No lag inside a window wraps round an FFT of this size.
SIZES = (1280, 1536, LONGEST)  # The shorter serve rows whose filters die out sooner.
NARROW = len(SIZES)  # the kind of a group that takes the shortcut of `narrow`
CARRIED = -1  # of a lone real wavelet's group that rides in the imaginary part of the one before
_WRAPPED = 2e-5  # the share of a filter, in L2, that a shorter FFT may lose


class Bank(NamedTuple):
    views: np.ndarray  # (transforms, 2): the view in the real and the imaginary part; equal if only one
    kinds: np.ndarray  # (transforms, groups): an index of SIZES, NARROW or CARRIED
    spectra: np.ndarray  # (transforms, groups, LONGEST, 2, lanes); a kind uses what it needs from the start
    low: np.ndarray  # (transforms, groups) as `bank.pack` finds it
    middles: np.ndarray  # (transforms, groups, lanes) of narrow bands


@functools.lru_cache(maxsize=8)
def packed(wavelets: tuple[str, ...], *, shortcuts: bool) -> Bank:
    """Without `shortcuts`, every group is of the longest size."""
    real = [view for view, name in enumerate(wavelets) if filters.wavelet(name).is_real]
    transforms = [real[at : at + 2] for at in range(0, len(real), 2)]
    transforms += [[view] for view in range(len(wavelets)) if view not in real]
    scales = [row_scales(name).reshape(-1, LANES) for name in wavelets]
    shape = len(transforms), len(scales[0])
    joined = Bank(
        np.array([(views[0], views[-1]) for views in transforms], np.int32),
        np.full(shape, NARROW),
        aligned((*shape, LONGEST, 2, LANES), np.float32),
        np.zeros(shape, bool),
        np.zeros((*shape, LANES), np.intp),
    )
    for at in np.ndindex(shape):
        own, group = transforms[at[0]], at[1]
        parts = [(wavelets[view], scales[view][group]) for view in own]
        if shortcuts and own[0] not in real and (bands := narrow.bands(*parts[0])):
            joined.middles[at], gains = bands
            joined.spectra[at].flat[: gains.size] = gains
            continue
        if shortcuts and own[0] in real and len(own) == 1:
            if group % 2:
                joined.kinds[at] = CARRIED
                continue
            parts.append((wavelets[own[0]], scales[own[0]][group + 1]))
        rows = [filters.exact_taps(name, scale, WINDOW) for name, some in parts for scale in some]
        for size in SIZES if shortcuts else (LONGEST,):
            cropped = [filters.cropped(row, size - WINDOW) for row in rows]
            kept = min(np.linalg.norm(a) / np.linalg.norm(b) for a, b in zip(cropped, rows, strict=True))
            if 1 - kept**2 < _WRAPPED**2:
                break
        joined.kinds[at], joined.low[at] = SIZES.index(size), bank.pack(cropped, joined.spectra[at][:size])
    return joined
