"""Write the timings of README.md and docs/performance.md, and its chart, from the results of `bench.run`.

Those results are copied to bench/published/, from where a later run of a few files takes the rest.
"""

import re
from collections import Counter

from matplotlib.figure import Figure

from bench.results import ROOT, latest, published, read, write

PAGE, README = ROOT / "docs/performance.md", ROOT / "README.md"
# Each row: its gate's name, in which * stands for anything, the job, and the peer. The built-in model's
# gates have a table of their own, and each of them states its `job`.
CPU_ROWS = [
    (
        "diagnose_one_file_from_the_shell[csv]",
        "`mbt diagnose` on one CSV file, start-up included",
        "A SciPy script",
    ),
    ("read_100_mb_csv[time_and_three*", "Reading 100 MB of CSV", "pyarrow"),
    ("signal_to_class[compact-float32-*-1]", "`compact`, one window", "Stock pipeline"),
    ("signal_to_class[compact-float32-*-32]", "`compact`, 32 windows", "Stock pipeline"),
    ("signal_to_class[paper-int8-*-1]", "`paper`, one window", "Stock pipeline in int8"),
    ("signal_to_class[paper-int8-*-32]", "`paper`, 32 windows", "Stock pipeline in int8"),
    ("scalogram_against_fcwt[32-*", "Scalograms of 32 windows", "fCWT"),
    ("cwt[1-1000000-*", "`cwt` of a million samples", "Fastest of three libraries"),
    ("features[512-8192-*", "23 features of 512 segments", "NumPy and SciPy"),
    ("shapley[svm-500-*", "SHAP for an SVM, 500 rows", "`shap`"),
    ("shapley[svm-1-*", "SHAP for an SVM, one row", "`shap`"),
]
# The built-in model against itself: the gates, and what they compare
COST_ROWS = [
    ("builtin_on_a_route", "64 records, each with its own speed and length, against one array"),
    ("builtin_on_sensors", "21 sensors of three axes, each at its own speed, against one array of 63"),
    ("tracked_speed[*-1-*", "A speed that is tracked against a steady one, for 1 s"),
    ("tracked_speed[*-10-*", "The same for 10 s"),
    ("tacho[1-*", "A tacho against a steady speed, for 1 s"),
    ("tacho[10-*", "The same for 10 s"),
    ("builtin_evidence[*", "`explain=True` against the default"),
    ("real_recordings[*", "Each rig's real recordings against simulated ones of their size"),
    ("adding_256_arrays*", "`history.add` of 256 records against `diagnose`"),
]
README_ROWS = [row for row in CPU_ROWS if row[1].startswith(("`compact`", "SHAP"))]
GPU_ROWS = [
    (
        "latency_of_the_paper",
        "`paper`, one window from the host",
        "14.7 ms on any card; the reference is the RTX 3060",
    ),
    ("batch_1", "The same", "3x `torch.fft` with an eager ViT; 0.7 ms on an H100"),
    ("batch_1_with_traceback", "The same with the traceback", "2.5 times the class alone; 1.5 ms on an H100"),
    ("batch_256", "`paper`, 256 windows", "2x that peer in float16; 20,000 windows a second on an H100"),
    (
        "compact_throughput",
        "`compact`, 8,192 windows on the device",
        "2x that peer; 200,000 windows a second on an H100",
    ),
    ("builtin_model", "Built-in model, 256 records of 1 s", "10x the host's CPU"),
    ("scalogram", "Scalograms of 256 windows", "3x `torch.fft`"),
    ("gate_and_embedding", "Gate and patch embedding", "2x stock torch"),
]
SUBJECTS = {
    "test_breadth.py": "other sizes, number types, threads and memory",
    "test_builtin.py": "the built-in model",
    "test_cwt.py": "wavelet transforms",
    "test_every_call.py": "the work that every call does",
    "test_features.py": "the 23 features",
    "test_files.py": "reading files",
    "test_fleet.py": "runs over many files",
    "test_gpu.py": "the GPU",
    "test_history.py": "the history",
    "test_pipeline.py": "the transformers",
    "test_plant.py": "plants and streams",
    "test_report.py": "the report",
    "test_shapley.py": "SHAP",
    "test_speed.py": "changing speeds and real recordings",
    "test_torch.py": "the torch layer",
}


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def all_measured(results, pattern):
    """The gates' rows, less those that were skipped or failed before they were timed."""
    expression = re.escape(pattern).replace(r"\*", ".*")
    return [
        row for name, row in results["gates"].items() if re.fullmatch(expression, name) and "cold_ms" in row
    ]


def measured(results, pattern):
    return next(iter(all_measured(results, pattern)), None)


def processor(machine):
    return f"{machine['threads']} threads of an {machine['processor']} with {machine['vector unit']}"


def hardware(machine):
    versions = ", ".join(f"{name} {version}" for name, version in machine["libraries"].items())
    devices = " and ".join(filter(None, [machine["gpu"], processor(machine)]))
    return f"Measured on {devices}. Python {machine['python']}, {versions}."


def verdict(results):
    """Every miss is counted under its subject, whether or not the tables have a row for it."""
    gates = results["gates"].values()
    missed = Counter(SUBJECTS[row["file"]] for row in gates if not row["passed"])
    passed = f"{len(gates) - missed.total()} of the {len(gates)} gates that ran passed."
    if not missed:
        return passed
    misses = "; ".join(f"{count} for {subject}" for subject, count in missed.items())
    return f"{passed} **Missed:** {misses}. `bench/published/cpu.json` has each gate's figures."


def marked(text, row):
    return text if row["passed"] else f"{text} **(missed)**"


def job_in_full(job, row):
    return job if row["reruns"] is None else f"{job}, {row['reruns']:.0%} rerun in float32"


def peer_in_full(peer, row):
    return peer if row["peer_scale"] == 1 else f"{peer}, estimated: one row's time x {row['peer_scale']:,}"


def table(heads, rows):
    """A head that ends in a colon stands over numbers."""
    rule = ["--:" if head.endswith(":") else "---" for head in heads]
    return [f"| {' | '.join(cells)} |" for cells in ([head.rstrip(":") for head in heads], rule, *rows)]


def builtin_rows(results):
    return [row for row in results["gates"].values() if row.get("job")]


def builtin_table(results):
    rows = []
    for row in builtin_rows(results):
        eight = min(row["peers_ms"][name] for name in row["shown"]) / row["ms"]
        same = marked(figure(row["ratio"]), row)
        rows.append([row["job"], figure(row["ms"]), same, figure(row["target"]), figure(eight)])
    heads = "A whole diagnosis", "ms:", "Times faster than the same 24 bands:", "Target:", "Than eight bands:"
    return table(heads, rows or [["not measured", "", "", "", ""]])


def others_table(results, wanted):
    rows = []
    for pattern, job, peer in wanted:
        if row := measured(results, pattern):
            ours = job_in_full(job, row), figure(row["ms"])
            theirs = peer_in_full(peer, row), figure(row["peers_ms"][row["peer"]])
            rows.append([*ours, *theirs, marked(figure(row["ratio"]), row), figure(row["target"])])
        else:
            rows.append([job, "not measured", peer, "", "", ""])
    return table(("Job", "mbt, ms:", "Peer", "Peer, ms:", "Times faster:", "Target:"), rows)


def cpu_block(results):
    tables = *builtin_table(results), "", *others_table(results, CPU_ROWS)
    return [*tables, "", verdict(results), hardware(results["machine"])]


def costs_block(results):
    rows = []
    for pattern, case in COST_ROWS:
        if gates := sorted(all_measured(results, pattern), key=lambda row: -row["ratio"]):
            costs = dict.fromkeys(figure(1 / row["ratio"]) for row in (gates[0], gates[-1]))
            target = gates[-1]["target"]
            rows.append(
                [case, marked(" to ".join(costs), gates[-1]), figure(1 / target) if target else "none"]
            )
        else:
            rows.append([case, "not measured", ""])
    lines = table(("Case", "Times the cost:", "Target:"), rows)
    if row := measured(results, "builtin_on_two_threads*"):
        one, two = (row["peers_ms"][name] for name in row["shown"])
        gain = marked(f"{figure(row['ratio'])} times as fast as one", row)
        lines += [
            "",
            f"On 64 records, two threads are {gain}, against a target of {figure(row['target'])}.",
            f"The envelope kernel alone, with no Python in it, gains {figure(one / two)} times here.",
        ]
    if first := results["gates"].get("builtin_first_call"):
        seconds = marked(f"{figure(first['seconds'])} s", first)
        lines.append(
            f"The first call after installing compiles the kernels, and takes {seconds} of the 8 s allowed."
        )
    return lines


def readme_block(results):
    lead = f"On {processor(results['machine'])}, beside each peer in the same run:"
    return [lead, "", *builtin_table(results), "", *others_table(results, README_ROWS)]


def gpu_block(results):
    rows = []
    for pattern, job, target in GPU_ROWS:
        if row := measured(results, pattern):
            ratio = f", {figure(row['ratio'])}x" if "ratio" in row else ""
            rows.append([job_in_full(job, row), target, marked(f"{figure(row['ms'])} ms{ratio}", row)])
        else:
            rows.append([job, target, "not measured"])
    return [*table(("Job", "Target", "Result"), rows), "", hardware(results["machine"])]


def chart(results):
    shown = {f"Built-in model: {row['job']}\nThe same 24 bands": row for row in builtin_rows(results)}
    for pattern, job, peer in CPU_ROWS:
        if row := measured(results, pattern):
            shown[f"{job}\n{peer_in_full(peer, row)}".replace("`", "")] = row
    ratios, targets = ([row[key] for row in shown.values()] for key in ("ratio", "target"))
    picture = Figure((8.5, 1 + 0.42 * len(shown)), layout="constrained")
    axes = picture.subplots()
    axes.barh(list(shown), [ratio - 1 for ratio in ratios], left=1, color="#2a6f97", height=0.6)
    axes.scatter(targets, list(shown), marker="|", s=320, color="#e07a1f", label="target", zorder=3)
    for place, (ratio, target) in enumerate(zip(ratios, targets, strict=True)):
        axes.text(1.08 * max(ratio, target, 1), place, f"{figure(ratio)}x", va="center")
    axes.set(xscale="log", xlim=(0.5, 3 * max(ratios)), xlabel="times faster than the peer, in the same run")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.tick_params("y", labelsize=9)
    axes.invert_yaxis()
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    picture.savefig(PAGE.parent / "images/speed.png", dpi=100)


# For each device: the page, the name of a place in it, and what fills that
BLOCKS = {
    "cpu": [(PAGE, "cpu", cpu_block), (PAGE, "costs", costs_block), (README, "cpu", readme_block)],
    "gpu": [(PAGE, "gpu", gpu_block)],
}


def with_block(text, place, lines):
    before, start, rest = text.partition(f"<!-- {place} -->\n")
    _, end, after = rest.partition(f"\n<!-- end of {place} -->")
    assert end, f"the page has no place called {place}"
    return before + start + "\n".join(lines) + end + after


def main():
    for device, blocks in BLOCKS.items():
        if results := read(latest(device)) or read(published(device)):
            for path, place, block in blocks:
                path.write_text(with_block(path.read_text(), place, block(results)))
            write(published(device), results)
            if device == "cpu":
                chart(results)


if __name__ == "__main__":
    main()
