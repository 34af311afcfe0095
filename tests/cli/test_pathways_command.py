import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

GENES = [f"G{number}" for number in range(60)]
SCORES = np.linspace(3, 0.05, 60)


@pytest.fixture
def sets(tmp_path):
    rows = {
        "top genes": [*GENES[:5], "UNSCORED"],
        "bottom": GENES[-8:],
        "tiny": GENES[:2],
        "everything": GENES,
    }
    path = tmp_path / "sets.gmt"
    path.write_text("".join("\t".join([name, "", *genes]) + "\n" for name, genes in rows.items()))
    return path


@pytest.fixture
def scores(tmp_path):
    def write(**columns):
        pd.DataFrame({"gene": GENES, **columns}).to_csv(tmp_path / "scores.csv", index=False)
        return tmp_path / "scores.csv"

    return write


def test_sets_are_tested_against_the_scored_genes(phoenix, scores, sets, tmp_path):
    path = scores(influence=SCORES, standard_error=0.1)
    result = phoenix("pathways", path, "--gene-sets", sets, "--plot", tmp_path / "plot.svg")
    table = result.table()
    assert list(table.columns[:6]) == ["pathway", "size", "score", "z", "p_value", "fdr"]
    assert table[["pathway", "size"]].values.tolist() == [["top genes", 5], ["bottom", 8]]
    assert table.loc[0, "score"] == pytest.approx(SCORES[:5].sum())
    assert 0 < table.loc[0, "p_value"] < 1e-4
    assert table.loc[1, "p_value"] == 1
    assert "Testing 2 of 4" in result.err
    assert "top genes" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize("column", ["log2_fold_change", "p_value"])
def test_signed_scores_count_by_size_and_p_values_by_smallness(phoenix, scores, sets, column):
    path = scores(log2_fold_change=SCORES * np.resize([-1, 1], 60), p_value=10**-SCORES)
    table = phoenix("pathways", path, "--gene-sets", sets, "--score-column", column).table()
    assert table.loc[0, "score"] == pytest.approx(SCORES[:5].sum())


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.ones(60), [], "same score"),
        (SCORES, ["--min-size", "20"], "None of the 4 gene sets"),
        (SCORES, ["--min-size", "9", "--max-size", "8"], "--max-size"),
    ],
)
def test_nothing_to_test_is_refused(phoenix, scores, sets, values, options, message):
    result = phoenix("pathways", scores(influence=values), "--gene-sets", sets, *options)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_the_command_loads_no_slow_library(scores, sets):
    script = (
        "import sys; from phoenix_cli.cli.main import main; assert main(sys.argv[1:]) == 0;"
        "assert not {'torch', 'matplotlib'} & set(sys.modules)"
    )
    arguments = ["pathways", scores(influence=SCORES), "--gene-sets", sets]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True)


@pytest.fixture
def movers(tmp_path):
    """As `perturb` lists them: G0 moves the top genes, most at time 2, and B the bottom ones."""
    rows = [("G0", time, gene, -time) for time in (1, 2) for gene in GENES[:5]]
    rows += [("B", 2, gene, 1) for gene in GENES[-8:]]
    table = pd.DataFrame(rows, columns=["regulator", "time", "gene", "change"])
    table = table.assign(lower=table["change"] - 0.5, upper=table["change"] + 0.5)
    table.to_csv(tmp_path / "movers.csv", index=False)
    return tmp_path / "movers.csv"


@pytest.mark.parametrize("background", [0, 200])
def test_each_regulator_is_tested_among_the_genes_that_stay_still(
    phoenix, movers, sets, background
):
    names = ",".join(f"G{number}" for number in range(background))
    given = ["--background", names] * bool(background)
    result = phoenix("pathways", movers, "--gene-sets", sets, "--max-size", 20, *given)
    table = result.table().set_index("regulator")
    assert table["pathway"].to_dict() == {"G0": "top genes", "B": "bottom"}
    assert table.loc["G0", "score"] == 4 * 2  # without its own gene
    assert (table["p_value"] < 1e-3).all()
    assert f"background of {background or 61} genes" in result.err
    assert ("--background MODEL" in result.err) == (not background)


@pytest.mark.parametrize("everything", [[], ["--all"]])
def test_a_knock_out_moves_its_own_targets(phoenix, stimulus, stimulus_file, everything):
    arm = ["--condition", "stimulated", "--genes", "G122,G190", "--times", "2,8", *everything]
    assert phoenix("perturb", stimulus_file, *arm, "-o", "moved.tsv").status == 0
    options = ["--gene-sets", stimulus / "gene_sets.gmt", "--background", stimulus_file]
    table = phoenix("pathways", "moved.tsv", *options).table()
    for regulator in ("G122", "G190"):
        own = table[table["regulator"] == regulator].head(2)
        assert own["pathway"].str.contains(regulator).any()
