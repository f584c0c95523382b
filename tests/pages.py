"""Extract the text and tables of a report, or inspect it in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from conftest import report_missing_dependency

FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking "
    "disable-component-update disable-sync user-data-dir=profile dump-dom"
)
# The page twice: with its scripts, and in a sandbox that runs none.
DRIVER = """<!DOCTYPE html><meta charset="utf-8"><pre id="observed"></pre>
<iframe width="900" srcdoc="PAGE"></iframe>
<iframe width="900" srcdoc="PAGE" sandbox="allow-same-origin"></iframe>
<script>
addEventListener("load", () => {
  const [scripted, unscripted] =
    [...document.querySelectorAll("iframe")].map(frame => frame.contentDocument);
  const slider = scripted.getElementById("slider");
  const getCentre = box => box.left + box.width / 2;
  const readSlider = () => ({
    size: scripted.getElementById("size").innerText,
    ...Object.fromEntries(
      [...scripted.querySelectorAll("dt")].map(dt => [dt.innerText, dt.nextSibling.innerText])),
  });
  const observed = { start: readSlider(), stops: [], cursor: {}, ticks: {} };
  for (let index = 0; index <= slider.max; index++) {
    slider.value = index;
    slider.dispatchEvent(new Event("input"));
    observed.stops.push(readSlider());
    const cursor = scripted.getElementById("cursor");
    observed.cursor[readSlider().size] = getCentre(cursor.getBoundingClientRect());
  }
  for (const tick of scripted.querySelectorAll("[id^=xtick_] text"))
    observed.ticks[tick.textContent] = getCentre(tick.getBoundingClientRect());
  observed.legend = [...scripted.querySelectorAll("[id^=legend_] text")]
    .map(text => text.getBoundingClientRect())
    .map(box => [box.left, box.top, box.right, box.bottom]);
  observed.title = scripted.title;
  observed.scripts = scripted.scripts.length;
  observed.requests = scripted.defaultView.performance.getEntriesByType("resource").length;
  observed.explorer = scripted.getElementById("explorer").innerText;
  observed.with_scripts = scripted.body.innerText;
  observed.without_scripts = unscripted.body.innerText;
  observed.figure_height = unscripted.querySelector("svg").getBoundingClientRect().height;
  document.querySelectorAll("iframe").forEach(frame => frame.remove());
  document.getElementById("observed").textContent = JSON.stringify(observed);
});
</script>"""


def inspect_in_browser(page, directory):
    """Move the slider through every stop in Chromium, and return the observations."""
    browser = shutil.which("chromium") or report_missing_dependency(
        "Chromium", "apt-get install chromium"
    )
    driver = Path(directory, "driver.html")
    driver.write_text(DRIVER.replace("PAGE", html.escape(page)), encoding="utf-8")
    flags = FLAGS.split()
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    command = [browser, *(f"--{flag}" for flag in flags), driver.as_uri()]
    dom = subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=300, cwd=directory)
    return json.loads(html.unescape(re.search('id="observed">(.*?)</pre>', dom.decode(), re.S)[1]))


def extract_text(markup):
    visible = re.sub(r"<(style|script)\b.*?</\1>", "", markup, flags=re.S)
    return " ".join(html.unescape(re.sub("<[^>]*>", "", visible)).split())


def extract_table(page, title):
    """Return the rows as lists of cells, with the header first."""
    markup = page.split(f"<h2>{title}</h2>")[1].split("</table>")[0]
    rows = re.findall("<tr.*?</tr>", markup, re.S)
    return [
        [extract_text(cell) for cell in re.findall(r"<t[hd]\b.*?</t[hd]>", row, re.S)]
        for row in rows
    ]


def extract_rows(page, title):
    return {name: cells for name, *cells in extract_table(page, title)}


def extract_methods(page):
    return extract_text(re.search('<div id="methods".*?</div>', page, re.S)[0])


def parse_numbers(cell):
    return [float(match.replace(",", "")) for match in re.findall(r"[-+]?\d[\d,]*\.?\d*", cell)]


def collapse_whitespace(text):
    return " ".join(text.split())
