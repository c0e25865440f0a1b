"""The SHAP paper's experiment, in the harness's form."""

from typing import Any

from mbt.research import shap_paper
from mbt.research.lab import Lab
from mbt.research.outcome import Outcome, Spread, Table, claim

_SHAP_ACCURACY = 98.5  # percent, which both models passed on the authors' rig
_SHAP_SELECTED = ("p3", "p6", "p10", "p18", "p19")
_SHAP_DEVIATIONS = (
    "The Politecnico di Torino recordings are not available to us, so the method is run on CWRU's.",
    "There are four classes where the paper has three.",
    "Features are selected anew on the training side of each draw.",
)


def shap(lab: Lab) -> Outcome:
    """SVM and kNN on all 23 features, and on those that SHAP selects."""
    lab.data.cases()  # for their checksums
    results, figures = shap_paper.run(lab.data.folder, draws=max(1, round(100 * lab.effort.share)))
    rows: list[dict[str, Any]] = [
        {
            "Protocol": f"CWRU, {row['protocol']}",
            "Model": row["model"],
            "Features": f"{row['features']} ({row['count']:.1f})",
            "Accuracy": Spread(100 * row["accuracy"], 100 * row["deviation"]),
            "Splits": row["splits"],
        }
        for row in results
    ]
    rows.append({"Protocol": "Torino", "Accuracy": "not reproduced", "Published": f"over {_SHAP_ACCURACY}"})
    claims = []
    for protocol in dict.fromkeys(row["protocol"] for row in results):
        of = {(r["model"], r["features"]): 100 * r["accuracy"] for r in results if r["protocol"] == protocol}
        least = min(of[model, shap_paper.ALL] for model in shap_paper.MODELS)
        loss = max(of[model, shap_paper.ALL] - of[model, shap_paper.SELECTED] for model in shap_paper.MODELS)
        claims += [
            claim(f"Both models pass {_SHAP_ACCURACY}%: {protocol}", least > _SHAP_ACCURACY, f"{least:.2f}%"),
            claim(f"Selection costs 1 point at most: {protocol}", loss <= 1, f"{loss:.2f} points"),
        ]
    usual = [
        name.split()[0] for name in next(row["usual"] for row in results if row["features"] != shap_paper.ALL)
    ]
    text = f"SHAP selects {', '.join(_SHAP_SELECTED)}"
    claims.append(claim(text, set(_SHAP_SELECTED) <= set(usual), f"on CWRU: {', '.join(usual)}"))
    return Outcome([Table("accuracy", "Accuracy in percent.", rows)], claims, figures, _SHAP_DEVIATIONS)
