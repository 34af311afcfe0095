from dataclasses import replace
from pathlib import Path

import pytest

from phoenix_cli import load_model, save_model


@pytest.fixture
def ensemble(phoenix, ensemble_file):
    """The ensemble, with each member saved in the current folder as a job would."""
    whole = load_model(ensemble_file)
    for member in whole.members:
        save_model(replace(whole, members=[member]), str(member.number))
    return whole


def test_members_fitted_alone_merge_to_the_bytes_of_one_process(
    phoenix, ensemble, ensemble_file, fit_inputs
):
    for part in (1, 2):
        job = phoenix(
            "fit", *fit_inputs, f"--member={part}/3", "-o", part, "--threads", 1, "--device", "cpu"
        )
        assert "`phoenix merge` gives the verdict" in job.err
    merged = phoenix("merge", 3, 2, 1, "-o", "merged", "--metrics", "metrics.json")
    assert "Does it forecast? Yes." in merged.err
    assert Path("metrics.json").read_text() == ensemble_file.with_suffix(".json").read_text()
    assert Path("merged").read_bytes() == ensemble_file.read_bytes()


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([1, 3], "missing: 2/3"),
        ([1, 2, 3, 2], "both hold member 2/3"),
        ([1, 2, "seed"], "different settings"),
        ([1, 2, "data"], "different inputs"),
        ([1, "table.tsv"], "separately"),
        (["table.tsv"], "not a shard"),
    ],
)
def test_parts_that_do_not_make_a_whole_are_refused(phoenix, ensemble, parts, message):
    third = load_model("3")
    save_model(replace(third, settings=replace(third.settings, seed=5)), "seed")
    other = replace(third.preparation, checksums={"expression": "other"})
    save_model(replace(third, preparation=other), "data")
    Path("table.tsv").write_text("gene\tinfluence\nA\t1\n")
    result = phoenix("merge", *parts, "-o", "merged")
    assert (result.status, Path("merged").exists()) == (2, False)
    assert message in result.err
