"""The pictures of the explanation checks, after the paper's figures 9 and 13 to 16."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from mbt.models.transformer.evidence import ScalogramEvidence

_OURS, _CONTROL, _BANDS = "#c0392b", "0.55", "#2874a6"
_ORDERS = {"tst": ("TST", _OURS), "attention": ("attention", _BANDS), "energy": ("energy", "#b9770e")}


def _hertz(axis: Axis) -> None:
    axis.set_label_text("Frequency (Hz)")
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)


def saliency(panels: Mapping[str, tuple[ScalogramEvidence, np.ndarray | None]]) -> Figure:
    """A column per title: the scalogram above its TST. With the evidence, which rows are in fault bands."""
    figure = Figure((1.2 + 2.9 * len(panels), 5.6), layout="constrained")
    grid = figure.subplots(2, len(panels), sharex="col", sharey=True, squeeze=False)
    for (above, below), (title, (evidence, bands)) in zip(grid.T, panels.items(), strict=True):
        ms, hertz = 1000 * evidence.times, evidence.frequencies
        mesh = above.pcolormesh(ms, hertz, evidence.image.mean(0), cmap="viridis", vmin=0, vmax=1)
        traced = below.pcolormesh(ms, hertz, evidence.saliency, cmap="magma", vmin=0, vmax=1)
        if bands is not None:
            below.fill_betweenx(hertz, ms[0], ms[-1], where=bands, color="cyan", alpha=0.35, linewidth=0)
        above.set_title(f"{title}, traced as {evidence.target}", fontsize="medium", parse_math=False)
        below.set(xlabel="Time (ms)", yscale="log")
    for axes in grid[:, 0]:
        _hertz(axes.yaxis)
    figure.colorbar(mesh, ax=grid[0], label="Mean of the scalograms", pad=0.01)
    figure.colorbar(traced, ax=grid[1], label="TST; fault bands in cyan", pad=0.01)
    return figure


def perturbation(
    shares: np.ndarray, deletion: Mapping[str, np.ndarray], insertion: Mapping[str, np.ndarray]
) -> Figure:
    figure = Figure((9, 3.6), layout="constrained")
    sides = {"Tokens deleted (%)": deletion, "Tokens inserted (%)": insertion}
    for axes, (label, orders) in zip(figure.subplots(1, 2), sides.items(), strict=True):
        for order, curves in orders.items():
            name, colour = _ORDERS.get(order, (order, _CONTROL))
            area = np.trapezoid(curves.mean(0), shares)
            axes.plot(100 * shares, curves.mean(0), color=colour, label=f"{name}, area {area:.2f}")
        axes.set(xlabel=label, ylabel="Probability of the traced class", xlim=(0, 100), ylim=(0, 1.02))
        axes.legend(frameon=False)
    return figure


def stim(
    evidence: ScalogramEvidence,
    curve: np.ndarray,
    uniform: np.ndarray,
    peaks: np.ndarray,
    impacts: np.ndarray | None,
) -> Figure:
    figure = Figure((9, 4.4), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    ms = 1000 * (evidence.start + np.arange(len(evidence.samples)) / evidence.fs)
    above.plot(ms, evidence.samples, color="0.2", linewidth=0.6)
    above.set_title(f"Traced as {evidence.target}", parse_math=False)
    above.set(ylabel="Signal", xlim=ms[[0, -1]])
    below.plot(1000 * evidence.times, uniform, color=_CONTROL, linewidth=0.9, label="uniform saliency")
    below.plot(1000 * evidence.times, curve, color=_OURS, label="STIM")
    below.plot(
        1000 * peaks, np.interp(peaks, evidence.times, curve), "o", color=_OURS, label="its peaks, half risen"
    )
    for axes in (above, below) if impacts is not None else ():
        whole = axes.get_xaxis_transform()
        axes.vlines(1000 * np.asarray(impacts), 0, 1, _BANDS, ":", transform=whole, label="true impacts")
    below.set(xlabel="Time (ms)", ylabel="Share of the peak")
    _legend(figure, below)
    return figure


def spectra(panels: Mapping[str, tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]]) -> Figure:
    """Per title: hertz, S(f), P(f), and which of them are in fault bands."""
    figure = Figure((8, 1.4 + 1.5 * len(panels)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, (hertz, evidence, power, bands)) in zip(column, panels.items(), strict=True):
        axes.plot(hertz, power, color=_CONTROL, label="P(f), or uniform saliency")
        axes.plot(hertz, evidence / (evidence.max() or 1), ":", color=_OURS, label="S(f), scaled to its peak")
        axes.fill_between(hertz, evidence, color=_OURS, alpha=0.7, linewidth=0, label="S(f)")
        if bands is not None:
            axes.fill_between(
                hertz, 1, where=bands, color=_BANDS, alpha=0.2, linewidth=0, label="fault bands"
            )
        axes.set_title(title, loc="left", fontsize="medium", parse_math=False)
        axes.set(xscale="log", xlim=(hertz.min(), hertz.max()), ylim=(0, 1.05), ylabel="Share of P's peak")
    _hertz(column[-1].xaxis)
    _legend(figure, column[0])
    return figure


def gates(weights: np.ndarray, noises: Sequence[str], wavelets: Sequence[str]) -> Figure:
    """`weights` is (runs, noises, wavelets). Bars are means, and dots are runs."""
    figure = Figure((8, 3.4), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(wavelets)
    for index, wavelet in enumerate(wavelets):
        places = np.arange(len(noises)) + width * (index + 0.5) - 0.4
        axes.bar(places, weights[..., index].mean(0), width, label=wavelet)
        axes.plot(places, weights[..., index].T, "k.", markersize=3)
    axes.set_xticks(range(len(noises)), noises)
    axes.set(xlabel="Noise", ylabel="CCA weight", ylim=(0, 1))
    _legend(figure, axes)
    return figure
