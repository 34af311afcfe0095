import inspect
import pkgutil

import pytest
import typer

import phoenix_cli
from phoenix_cli.cli.main import COMMANDS, app


def test_every_export_loads_and_is_documented(root):
    manual = (root / "docs/python.md").read_text()
    for name in set(phoenix_cli.__all__) - {"__version__"}:
        assert getattr(phoenix_cli, name).__name__ in manual


def test_no_module_hides_an_export_of_its_name():
    modules = {each.name for each in pkgutil.iter_modules(phoenix_cli.__path__)}
    assert not modules & set(phoenix_cli.__all__)


FUNCTIONS = {"diff_grn": "diff_edges", "report": "build_report"}
OF_THE_SHELL = {"threads", "quiet", "debug"}


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"evaluate"}))
def test_each_option_of_a_command_is_a_keyword_of_its_function(name):
    command = typer.main.get_command(app).commands[name.replace("_", "-")]
    shown = [each for each in command.params if not each.hidden]
    options = {each.name for each in shown if each.rich_help_panel != "Output"}
    function = getattr(phoenix_cli, FUNCTIONS.get(name, name))
    assert options - OF_THE_SHELL <= set(inspect.signature(function).parameters)


def test_an_unknown_keyword_is_a_type_error_and_a_bad_value_an_input_error(model):
    with pytest.raises(TypeError, match="toop"):
        phoenix_cli.extract_grn(model, toop=3)
    with pytest.raises(phoenix_cli.InputError, match="--top is 0"):
        phoenix_cli.extract_grn(model, top=0)
    with pytest.raises(phoenix_cli.InputError, match="--model is 'None'"):
        phoenix_cli.fit("absent.tsv", model=None)
    with pytest.raises(TypeError, match="inputs"):
        phoenix_cli.influence(model, input="a=1", inputs="a=2")
