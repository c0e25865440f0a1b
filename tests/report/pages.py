"""Reading a report without a browser, opening one in Chromium, and histories to make one of."""

import contextlib
import dataclasses
import re
import shutil
from datetime import datetime, timedelta
from html.parser import HTMLParser

import pytest

import mbt
from mbt.report import packing

START, MONTH = datetime(2025, 1, 15), timedelta(days=30)


def packed(source, kind):
    """The data of each point's "charts", or of each recording's "panels"."""
    return re.findall(f'<div data-packed="{kind}"><script type="text/plain">(.*?)<', source)


def unpacked(source, kind):
    return [packing.unpacked(text) for text in packed(source, kind)]


class Page(HTMLParser):
    """Its `text` is what can be read without scripts."""

    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.text = source, [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self.text += data

    def count(self, name):
        return sum(tag == name for tag, _ in self.tags)

    def unpacked(self, kind):
        return unpacked(self.source, kind)

    @property
    def overview(self):
        return self.text.partition("Machines, most urgent first")[2].partition("← Work list")[0]


@contextlib.contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("there is no browser: install Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


def year(fault, seed, visits=12, axes="xyz", seconds=2):
    """The diagnoses of one sensor's monthly visits. A fault grows over the last third of them."""
    found = []
    for visit in range(visits):
        late = visit - (2 * visits) // 3
        for number, axis in enumerate(axes):
            signal = mbt.simulate(
                fault if late >= 0 else "normal",
                rpm=1772 + 3 * visit,
                seconds=seconds,
                snr_db=3 * max(0, late) - 3 * number,
                seed=seed,
                visit=len(axes) * visit + number,
            )
            (one,) = mbt.diagnose(signal, unit="m/s2", time=START + visit * MONTH, device="cpu")
            found.append(dataclasses.replace(one, channel=axis, sensor=""))
    return found
