"""Files that released versions wrote, with the tables that they gave. Never regenerate them."""

from pathlib import Path

import pandas as pd
import pytest

STORED = Path(__file__).parent / "stored_models"


@pytest.mark.parametrize("name", ["format1_full", "format1_paper"])
def test_a_stored_model_still_gives_its_network_and_forecast(phoenix, name):
    model = STORED / f"{name}.safetensors"
    results = {
        "network": phoenix("extract-grn", model, "--top", 20),
        "forecast": phoenix("predict", model, "--initial", STORED / "start.tsv", "--times", 2),
    }
    for kind, result in results.items():
        expected = pd.read_csv(STORED / f"{name}.{kind}.tsv", sep="\t")
        pd.testing.assert_frame_equal(result.table()[expected.columns], expected, rtol=1e-3)
