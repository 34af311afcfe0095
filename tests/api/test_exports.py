import re

import phoenix_cli
from phoenix_cli.api import fit


def test_every_export_loads_and_is_documented(root):
    manual = (root / "docs/python.md").read_text()
    for name in set(phoenix_cli.__all__) - {"__version__"}:
        assert getattr(phoenix_cli, name).__name__ in manual


def test_the_manual_s_example_runs(root, tmp_path, monkeypatch, model):
    example = re.search(r"```python\n(.*?)```", (root / "docs/python.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fit, "fit_model", lambda *_, **__: model)  # it has the same gene names
    names = {}
    exec(example[1], names)
    assert len(names["forecast"]) == 2 * 3 * 30
    assert phoenix_cli.load_model("model.safetensors").genes == model.genes
