"""Rewrite the tables and the chart of docs/performance.md from the JSON files of `make bench`."""

import json
import re
import sys
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
CHART = {
    "test_scalogram_against_pywavelets": "Scalogram, batch 32 | PyWavelets",
    "test_scalogram_against_fcwt[32-2]": "Scalogram, batch 32 | fCWT",
    "test_scalogram_against_fcwt[1-1.5]": "Scalogram, batch 1 | fCWT",
    "test_cwt[32-10007-2]": "CWT, 32 x 10,007 samples | fastest of three",
    "test_cwt[1-1000000-1]": "CWT, a million samples | fastest of three",
    "test_signal_to_class[compact-3-32]": "compact, batch 32 | stock pipeline",
    "test_signal_to_class[compact-3-1]": "compact, batch 1 | stock pipeline",
    "test_signal_to_class[paper-2-32]": "paper, batch 32 | stock pipeline",
    "test_signal_to_class[paper-2-1]": "paper, batch 1 | stock pipeline",
    "test_compact_training_step": "compact, training step | stock pipeline",
    "test_builtin_diagnosis[inner-12000-1772-10-2]": "Built-in model, 10 s | SciPy's spectra alone",
    "test_features[512-8192-5]": "23 features | NumPy and SciPy",
    "test_shapley[1nn-500-100]": "SHAP, kNN | shap",
    "test_shapley[svm-500-300]": "SHAP, SVM probabilities | shap",
    "test_shapley[margin-500-800]": "SHAP, SVM margin | shap",
}


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def described(value):
    if isinstance(value, dict):
        return ", ".join(f"{name.replace('_', ' ')}: {described(each)}" for name, each in value.items())
    return value if isinstance(value, str) else figure(value)


def row(run):
    info, name = run["extra_info"], run["name"].removeprefix("test_")
    if "ms" not in info:
        return f"| `{name}` | {figure(run['stats']['median'] * 1e3)} | | {described(info)} | | | |"
    peers = "; ".join(f"{peer} {figure(ms)}" for peer, ms in info["peers_ms"].items())
    ratio = f"{figure(info['ratio'])}x" if "ratio" in info else ""
    targets = [f"{figure(info['target'])}x"] if info["target"] else []
    targets += [f"{info['limit_ms']} ms"] if info["limit_ms"] else []
    missed = (info["target"] and info["ratio"] < info["target"]) or info["ms"] > (info["limit_ms"] or 1e99)
    limit = ", ".join(
        f"{100 * share:.{0 if share >= 0.1 else 2}f}% of {kind}" for kind, share in info["of_limit"].items()
    )
    cells = (
        figure(info["ms"]),
        figure(info["cold_ms"]),
        peers,
        ratio,
        ", ".join(targets) + " **missed**" * bool(missed),
        limit,
    )
    return f"| `{name}` | {' | '.join(cells)} |"


def chart(runs):
    shown = {label: runs[name]["extra_info"] for name, label in CHART.items() if name in runs}
    picture = Figure((8.5, 1.2 + 0.32 * len(shown)), layout="constrained")
    axes, ratios = picture.subplots(), [info["ratio"] for info in shown.values()]
    axes.barh(list(shown), [ratio - 1 for ratio in ratios], left=1, color="#2a6f97", height=0.6)
    targets = [info["target"] for info in shown.values()]
    axes.scatter(targets, list(shown), marker="|", s=220, color="#e07a1f", label="target", zorder=3)
    for place, (ratio, target) in enumerate(zip(ratios, targets, strict=True)):
        axes.text(1.08 * max(ratio, target), place, f"{figure(ratio)}x", va="center")
    axes.set(xscale="log", xlim=(0.8, 3 * max(ratios)), xlabel="times faster than the peer, in the same run")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.invert_yaxis()
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    picture.savefig(DOCS / "images/speed.png", dpi=100)


def main(paths):
    results = [json.loads(Path(path).read_text()) for path in paths]
    runs = {run["name"]: run for result in results for run in result["benchmarks"]}
    machine = results[-1]["machine_info"]["mbt"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["libraries"].items())
    processor = f"{results[-1]['machine_info']['cpu']['brand_raw']} with {machine['vector unit']}"
    lines = [f"{processor}, {machine['threads']} threads. GPU: {machine['gpu'] or 'none'}."]
    lines += [f"Python {machine['python']}, {versions}."]
    for file in sorted({run["fullname"].split("::")[0] for run in runs.values()}):
        lines += [
            "",
            f"### `{file}`",
            "",
            "| Gate | ms | First call | Peers, ms | Ratio | Target | Of the limit |",
        ]
        lines += ["|---" * 7 + "|", *(row(run) for run in runs.values() if run["fullname"].startswith(file))]
    page = DOCS / "performance.md"
    table = "\n".join(["<!-- measured -->", *lines, "<!-- end -->"])
    page.write_text(
        re.sub(r"<!-- measured -->.*<!-- end -->", lambda _: table, page.read_text(), flags=re.DOTALL)
    )
    chart(runs)


if __name__ == "__main__":
    main(sys.argv[1:])
