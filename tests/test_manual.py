"""The manual's examples run as they stand, its links lead somewhere, and its API reference is current.

A comment on the line above a block may say `<!-- not run: REASON -->`, and the block is then only parsed.
`<!-- save as: NAME -->` writes the block to that file. A `text` block is what the block before it prints.
Of shell commands, only those of `mbt` are run. A `make` target must exist.
"""

import contextlib
import json
import re
import shlex
import shutil
import sqlite3
import textwrap
import tomllib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import mbt
from docs import make_api
from mbt import cli
from mbt.core.bearing import USER_CATALOGUE
from mbt.research import cwru
from tests.conftest import ROOT

PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# These go on with the files that an earlier page made, and say so.
SEQUELS = {"transformer": ["explanations", "pytorch"], "monitoring": ["history"]}
FIRST_PAGES = [name for name in PAGES if not any(name in later for later in SEQUELS.values())]
BLOCK = re.compile(r"(?:<!-- (not run|save as): (.+?) -->\n)? *```(\w*)\n((?s:.*?)) *```")
NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?")
RAN = 0, 3, 4  # The exit codes 3 and 4 tell of a machine's state.
DEMO = ["demo", "--report", "demo.html"]  # Several pages have it, and one run serves them all.


class Example(NamedTuple):
    mark: str
    remark: str
    language: str
    code: str


def examples(page):
    blocks = BLOCK.findall(PAGES[page].read_text("utf-8"))
    return [Example(mark, remark, language, textwrap.dedent(code)) for mark, remark, language, code in blocks]


def commands(example):
    """The arguments of each `mbt` command in a block, also where it follows a pipe."""
    lines = example.code.splitlines()
    if example.language == "console":
        lines = [lines[0].removeprefix("$ ")]
    words = [shlex.split(line.rpartition(" | ")[2], comments=True) for line in lines]
    return [line[1:] for line in words if line[:1] == ["mbt"]]


def assert_printed(shown, printed):
    """`...` stands for any text. Numbers may differ by 2%, since processors round differently."""
    pieces = [
        f"({NUMBER.pattern})".join(map(re.escape, NUMBER.split(piece)))
        for piece in " ".join(shown.split()).split("...")
    ]
    match = re.fullmatch(".*?".join(pieces), " ".join(printed.split()))
    assert match, f"The manual shows:\n{shown}\nbut this was printed:\n{printed}"
    expected = [float(number.replace(",", "")) for number in NUMBER.findall(shown)]
    assert [float(number.replace(",", "")) for number in match.groups()] == pytest.approx(expected, rel=0.02)


def run_page(page, capsys):
    names, printed = {}, ""
    for example in examples(page):
        if example.mark == "not run":
            continue
        if example.mark == "save as":
            Path(example.remark).write_text(example.code, "utf-8")
        elif example.language == "python":
            exec(compile(example.code, f"{page}.md", "exec"), names)
        elif example.language in ("sh", "console"):
            for arguments in commands(example):
                if arguments != DEMO or page == "installing":
                    assert cli.main(arguments) in RAN, f"{page}.md: {arguments}: {capsys.readouterr().err}"
        elif example.language == "sql":
            with contextlib.closing(sqlite3.connect("plant.db")) as history:
                assert all(history.execute(query).fetchall() for query in example.code.splitlines())
        elif example.language == "text":
            assert_printed(example.code, printed)
        printed = capsys.readouterr().out
        if example.language == "console":
            assert_printed(example.code.partition("\n")[2], printed)


def save(path, fault, seconds=2, **options):
    """A simulated recording of a 6205 at 1,490 rpm, as a CSV file with a column of times."""
    samples = mbt.simulate(fault, fs=12_800, rpm=1490, seconds=seconds, seed=1, **options).samples
    path.parent.mkdir(parents=True, exist_ok=True)
    table = np.column_stack([np.arange(len(samples)) / 12_800, samples])
    np.savetxt(path, table, ("%.9f", "%.4f"), ",", header="time (s),DE (g)", comments="")


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    """What the examples take a reader to have."""
    folder = tmp_path_factory.mktemp("manual")
    save(folder / "pump.csv", "outer")
    manifest, route = ["file,label"], ["file,asset,point,time,rpm,bearing"]
    for month, fault in enumerate(["normal", "inner", "outer"], 1):
        save(folder / f"recordings/{fault}.csv", fault, visit=month)
        save(folder / f"routes/Pump 1/DE_2024-0{month}-15.csv", fault, visit=month)
        manifest.append(f"recordings/{fault}.csv,{fault}")
        route.append(f"recordings/{fault}.csv,Fan 2,DE,2024-0{month}-15,1490,6205")
    (folder / "manifest.csv").write_text("\n".join(manifest))
    (folder / "route.csv").write_text("\n".join(route))
    (folder / "plant.toml").write_text(
        '[machines."Pump 1"]\nrpm = 1490\npoints.DE = { bearing = "6205", files = "**/{asset}/DE_*.csv" }'
    )
    return folder


@pytest.mark.parametrize("page", FIRST_PAGES)
def test_the_examples_run(page, users_files, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Starting workers would cost more than these few files do.
    request.addfinalizer(USER_CATALOGUE.clear)  # A page's own catalogue must not outlive it.
    if page == "tutorial":  # in place of its download
        Path("data/cwru").mkdir(parents=True)
        for number in cli.parser().parse_args(commands(examples(page)[0])[0]).records:
            shutil.copy(cwru.locate(request.getfixturevalue("data"), number), "data/cwru")
        cwru.write_manifest("data")
    elif page != "plant":  # That one begins in an empty folder.
        shutil.copytree(users_files, tmp_path, dirs_exist_ok=True)
    for each in (page, *SEQUELS.get(page, ())):
        run_page(each, capsys)


@pytest.mark.parametrize("page", PAGES)
def test_every_example_parses_whether_or_not_it_runs(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for example in examples(page):
        assert example.language in ("python", "sh", "console", "text", "sql", "toml", "json", "csv", "")
        if example.language == "python":
            compile(example.code, f"{page}.md", "exec")
        elif example.language == "toml":
            mbt.Plant(tomllib.loads(example.code))
        elif example.language == "json":
            json.loads(example.code)
        elif example.language in ("sh", "console"):
            assert set(re.findall(r"^make (\S+)", example.code, re.MULTILINE)) <= set(targets)
            for arguments in commands(example):
                cli.parser().parse_args(arguments)


@pytest.mark.parametrize("printed", ["outer at 161.7 Hz", "inner at 107.3 Hz", "inner at 161.7 Hz, or not"])
def test_output_that_differs_from_the_manual_is_noticed(printed):
    assert_printed("inner ... 162 Hz", "inner at\n161.7 Hz")
    with pytest.raises(AssertionError):
        assert_printed("inner ... 162 Hz", printed)


def anchors(path):
    text = path.read_text("utf-8")
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text), re.MULTILINE)
    slugs = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
    return slugs | set(re.findall(r'<a id="(.*?)">', text))


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https://)(.*?)\)", BLOCK.sub("", PAGES[page].read_text("utf-8"))):
        file, _, anchor = link.partition("#")
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_api_reference_is_current():
    assert make_api.PAGE.read_text("utf-8") == make_api.page(), "run `make docs`"


def test_the_api_reference_describes_every_public_name_field_and_method():
    things = {name: thing for section in make_api.contents().values() for name, thing in section.items()}
    assert {f"mbt.{name}" for name in [*mbt.__all__, "nn.Scalogram"]} <= set(things)
    for name, thing in things.items():
        meanings = {"itself": thing.__doc__}
        if isinstance(thing, type):
            meanings |= make_api.fields(thing) | dict(make_api.members(thing))
        assert [part for part, meaning in meanings.items() if not meaning] == [], name
