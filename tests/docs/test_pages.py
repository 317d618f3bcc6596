"""The docs' links, and the generated reference."""

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_reference_is_up_to_date():
    expected = runpy.run_path(str(ROOT / "scripts/write_reference.py"))["reference"]()
    assert (ROOT / "docs/reference.md").read_text(encoding="utf-8") == expected, (
        "run scripts/write_reference.py"
    )
