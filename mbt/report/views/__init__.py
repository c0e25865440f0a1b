"""Each kind of model's own view of a signal, for the end of its figure."""

from mbt.core.evidence import Evidence
from mbt.models.builtin.evidence import OrderEvidence
from mbt.models.classical.evidence import FeatureEvidence
from mbt.models.transformer.evidence import ScalogramEvidence
from mbt.report.marks import Panel
from mbt.report.views import contributions, order_map, scalograms


def of(evidence: Evidence) -> list[Panel]:
    match evidence:
        case OrderEvidence():
            return order_map.of(evidence)
        case ScalogramEvidence():
            return scalograms.of(evidence)
        case FeatureEvidence():
            return contributions.of(evidence)
    return []
