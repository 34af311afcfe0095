import phoenix_cli


def test_every_export_loads_and_is_documented(root):
    manual = (root / "docs/python.md").read_text()
    for name in set(phoenix_cli.__all__) - {"__version__"}:
        assert getattr(phoenix_cli, name).__name__ in manual
