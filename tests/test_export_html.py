import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.test_export import HOSTILE, edited, rendered

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--allow-file-access-from-files", "--dump-dom"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# The report runs no script, so a page around it takes the measurements.
PROBE = """<iframe src="bug.html" style="width: %dpx; height: 900px; border: 0" onload="
  const page = this.contentDocument, view = this.contentWindow;
  const box = query => page.querySelector(query).getBoundingClientRect();
  document.querySelector('output').textContent = JSON.stringify({
    tags: [...new Set([...page.querySelectorAll('*')].map(node => node.localName))],
    requests: view.performance.getEntriesByType('resource').length,
    background: view.getComputedStyle(page.body).backgroundColor,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    before: box('del'), after: box('ins'), bars: box('path.read'), text: page.body.innerText,
  })"></iframe><output></output>"""


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
@pytest.mark.parametrize(
    ("scheme", "width", "background"), [(1, 1200, "rgb(255, 255, 255)"), (0, 420, "rgb(13, 17, 23)")]
)
def test_the_page_in_a_real_browser(scheme, width, background, server, tmp_path):
    attack = f'{HOSTILE} <img src="{server.url}/seen"><script>document.body.remove()</script>'
    (tmp_path / "bug.html").write_text(rendered(edited("plain", attack).save(), "html"), encoding="utf-8")
    (tmp_path / "probe.html").write_text(PROBE % width)
    options = [f"--user-data-dir={tmp_path / 'profile'}", f"--blink-settings=preferredColorScheme={scheme}"]
    command = [CHROMIUM, *FLAGS, *options, (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, timeout=120, check=True).stdout.decode()
    seen = json.loads(html.unescape(re.search("<output>(.*)</output>", dom)[1]))
    assert (seen["requests"], server.received, seen["overflow"], seen["background"]) == (0, [], 0, background)
    assert not {"script", "img", "a", "iframe"} & set(seen["tags"])
    assert "<script>document.body.remove()</script>" in seen["text"]
    assert seen["before"]["right"] <= seen["after"]["left"], "the diff is side by side"
    assert seen["bars"]["height"] > 50


def test_the_page_names_nothing_outside_itself():
    page = rendered(edited("a", "b").save(), "html")
    assert "default-src 'none'" in page
    assert re.findall(r"(?:src|href)=\"([^\"]*)|url\(|@import", page) == ["data:,"]
