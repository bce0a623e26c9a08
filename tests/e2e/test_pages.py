"""`--html`, as a browser sees it. Skipped without Chromium."""

import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from command import RING
from configs import LLAMA_3_8B
from tiny_models import write_folder

HOSTILE = "</code><script>document.title='run'</script><img src=x onerror='alert(1)'>&amp;"


class Page(HTMLParser):
    """The elements that the browser has built, and the text of each section."""

    def __init__(self, path):
        super().__init__()
        browser = shutil.which("chromium") or pytest.skip("needs Chromium")
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        words = [browser, *flags, f"--user-data-dir={path}.profile", "--dump-dom", path.as_uri()]
        self.tags, self.attributes, self.text, self.section = [], set(), {}, None
        self.feed(subprocess.run(words, capture_output=True, text=True, timeout=120).stdout)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}
        self.section = dict(attributes).get("id", self.section)

    def handle_data(self, text):
        self.text[self.section] = self.text.get(self.section, "") + text


def test_a_report_has_memory_tensors_the_ring_and_source_lines(meshwright):
    path = meshwright.path(".html")
    meshwright("explain", RING, html=path)
    page = Page(path)
    assert "the peak, at" in page.text["memory"] and "sp zigzag" in page.text["tensors"]
    assert re.search(r"4 devices, balanced to (9\d|100)%", page.text["ring"])
    assert "= mw.attention %" in page.text["collectives"]
    assert page.tags.count("svg") > 3 and not page.attributes & {"src", "href"}


def test_names_from_a_model_stay_text(meshwright):
    program = f"""mw.mesh [tp = 2]
    !x = tensor<8xf32>
    func.func @main(%x: !x {{mw.name = "{HOSTILE}", mw.axes = #mw.axes<mlp>}}) -> !x {{
      %y = mw.constrain %x to <[]> : !x loc("{HOSTILE}")
      return %y : !x
    }}"""
    path = meshwright.path(".html")
    meshwright("explain", program, html=path)
    page = Page(path)
    assert not {"script", "img"} & set(page.tags)
    assert HOSTILE in page.text["tensors"] and HOSTILE in page.text["collectives"]


def test_a_plan_lists_its_candidates_and_their_flags(meshwright):
    path, model = meshwright.path(".html"), write_folder(meshwright.path(), LLAMA_3_8B)
    found = meshwright.plan(model, devices=4, machine="h100", length="32k", html=path)
    page = Page(path)
    for each in found["candidates"]:
        assert " ".join(each["flags"]) in page.text["candidates"]
    assert "ici_" in page.text["flags"] and "weights" in page.text["memory"]
