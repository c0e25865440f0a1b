"""SHAP values as bars, with the small ones summed so that the bars add up to the answer."""

from mbt.models.classical.evidence import FeatureEvidence
from mbt.report.marks import ACCENT, MUTED, SIGNAL, Axis, Curve, Mark, Panel, rectangle

_FEATURES_SHOWN = 8


def of(evidence: FeatureEvidence) -> list[Panel]:
    ranked = evidence.ranked()
    bars = [(f"{name} = {value:.4g}", push) for name, value, push in ranked[:_FEATURES_SHOWN]]
    if rest := ranked[_FEATURES_SHOWN:]:
        bars.append((f"{len(rest)} others", sum(push for _, _, push in rest)))
    pushes = [push for _, push in bars]
    margin = 0.05 * max(map(abs, pushes)) or 1.0
    base = evidence.base_values[evidence.labels.index(evidence.target)]
    x = Axis("change in probability", min(0, *pushes) - margin, max(0, *pushes) + margin)
    y = Axis("", 0.4 - len(bars), 0.6, [(-i, name) for i, (name, _) in enumerate(bars)])
    marks: list[Mark] = []
    for colour, sign in ((ACCENT, 1), (SIGNAL, -1)):
        shapes = [rectangle(0, push, -i - 0.3, -i + 0.3) for i, push in enumerate(pushes) if push * sign > 0]
        marks.append(Curve(shapes, colour, fill=0.85))
    key = [
        (f"from {base:.2f} on average to {base + sum(pushes):.2f}", MUTED),
        ("■ for", ACCENT),
        ("■ against", SIGNAL),
    ]
    title = f"SHAP contributions to {evidence.target!r}"
    return [Panel(title, x, y, marks, key, height=17 * len(bars))]
