import re
from pathlib import Path

from phoenix_cli import constants


def test_the_manual_lists_every_constant_with_its_value():
    page = (Path(__file__).parents[2] / "docs" / "constants.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^\| `([A-Z_]+)`[ †]*\| (.+?) \|", page, re.MULTILINE))
    defined = {name: value for name, value in vars(constants).items() if name.isupper()}
    assert listed.keys() == defined.keys()
    least, *_, most = defined.pop("VARIANCE_RATIOS")
    assert listed.pop("VARIANCE_RATIOS") == f"1/{1 / least:g} to {most:g}"
    assert {name: float(value) for name, value in listed.items()} == defined
