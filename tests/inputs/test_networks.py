import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli import evaluate_network
from phoenix_cli.api.fit import dataset_for
from phoenix_cli.api.inputs import load_edges
from phoenix_cli.errors import InputError
from phoenix_cli.options.commands import FitOptions
from tests.inputs.small_inputs import (
    EDGES,
    GENES,
    assert_same,
    counts,
    expression,
    load,
    named_edges,
    prior,
    sheet,
    summary,
)

TABLE = expression()
UNSIGNED = {(source, target, 0) for source, target, _ in EDGES}
MATRIX = prior().pivot(index="target", columns="source", values="weight").fillna(0)
MATRIX = MATRIX.rename_axis(index=None, columns=None)


def rows(template, activates="1", represses="-1", header=""):
    lines = (template.format(s=s, t=t, w=activates if w > 0 else represses) for s, t, w in EDGES)
    return header + "\n".join(lines) + "\n"


SIGNED_LAYOUTS = {
    "header": rows("{s}\t{t}\t{w}", header="source\ttarget\tweight\n"),
    "other case and order": rows("{t};{w};{s}", "1,0", "-1,0", "TARGET;Weight;Source\n"),
    "unknown header": rows("{s},{t},{w}", header="a,b,coefficient\n"),
    "commented header": rows("{s}\t{t}\t{w}", header="#source\ttarget\tweight\n"),
    "title": rows("{s},{t},{w}", header="Edges, curated\n\nsource,target,weight\n"),
    "PANDA": rows("{s}\t{t}\t{w}", "1.000000"),
    "PANDA with a title": rows("{s}\t{t}\t{w}", header="Motif scan\n"),
    "decoupler": rows("{s},A,{t},{w},1;2", header="source,confidence,target,mor,PMID\n"),
    "typographic minus": rows("{s},{t},{w}", "1.0", "\u22121.0"),
    "a row of units": rows("{s}\t{t}\t{w}", "1.0", "-1.0", "source\ttarget\tweight\n\t\t-\n"),
    "TRRUST": rows("{s}\t{t}\t{w}\t22909821", "Activation", "Repression"),
    "BEELINE": rows("{s},{t},{w}", "+", "-", "Gene1,Gene2,Type\n"),
    "SIF": rows("{s}\t{w}\t{t}", "ac", "re"),
    "SIF with several targets": "SOX2 ac NANOG KLF4 PAX6\nSOX2 re GATA6\n"
    "MYC ac LIN28A ESRRB KLF4\nMYC re TBXT\n",
    "OmniPath": rows(
        "P1\tP2\t{s}\t{t}\t{w}",
        "1\t0",
        "0\t1",
        "source\ttarget\tsource_genesymbol\ttarget_genesymbol\tis_stimulation\tis_inhibition\n",
    ),
    "flags as words": rows(
        "{s},{t},{w}", "True,False", "False,True", "source,target,is_stimulation,is_inhibition\n"
    ),
    "RegulonDB": rows(
        "R1\t{s}p\t{s}\tG1\t{t}\t{w}\tS",
        "+",
        "-",
        "# licence\n1)regulatorId\t2)regulatorName\t3)RegulatorGeneName\t4)regulatedId\t"
        "5)regulatedName\t6)function\t7)confidenceLevel\n",
    ),
    "source means the database": rows("ChIP,{t},{s},{w}", header="source,gene,TF,mor\n"),
    "IDs before the names, no header": rows("e1\t{s}\tP9\t{t}\t{w}", "Activation", "Repression"),
    "signs under an unknown name": rows(
        "{s},{t},{w}", "activates", "represses", "tf,target,what\n"
    ),
    "signs under the name weight": rows(
        "{s},{t},{w}", "activates", "represses", "source,target,weight\n"
    ),
    "pySCENIC": ",,Enrichment,Enrichment\n,,Context,TargetGenes\nTF,MotifID,,\n"
    + rows("{s},m1,frozenset({{'{w}'}}),\"[('{t}', 1.5)]\"", "activating", "repressing"),
    "targets in rows": MATRIX.to_csv(sep="\t"),
    "targets in rows, from R": MATRIX.to_csv(sep="\t", index_label=False),
    "targets in columns": MATRIX.T.to_csv(),
}


def test_one_column_named_as_weight_and_sign_keeps_its_signs(saved):
    dataset = load(TABLE, saved(rows("{s},{t},{w}", header="s,t,w\n")), prior_columns="s,t,w,w")
    assert named_edges(dataset) == set(EDGES)


@pytest.mark.parametrize("layout", SIGNED_LAYOUTS)
def test_signed_layouts(layout, saved):
    dataset = load(TABLE, saved(SIGNED_LAYOUTS[layout]))
    assert named_edges(dataset) == set(EDGES)
    assert dataset.prior.weights.tolist() == [1] * len(EDGES)
    assert not dataset.preparation.prior_unsigned


@pytest.mark.parametrize(
    "text",
    [
        rows("{s}\t{t}"),
        rows("{s},{t}", header="TF,Gene\n"),
        rows("{s} {t} {w}", "0.3", "2"),
        rows("{s},{t},{w}", "+", "-", "tf,target,strand\n"),
        "SOX2\tNANOG\tKLF4\tGATA6\tPAX6\t\nMYC\tLIN28A\tTBXT\tESRRB\tKLF4\tZZZ3\n",
    ],
)
def test_a_prior_without_a_negative_weight_is_unsigned(text, saved):
    dataset = load(TABLE, saved(text))
    assert named_edges(dataset) == UNSIGNED
    assert dataset.preparation.prior_unsigned


def test_celloracle_has_many_peaks_for_a_gene(tmp_path):
    peaks = pd.concat([MATRIX.abs(), 0 * MATRIX, MATRIX.abs()]).reset_index(names="gene_short_name")
    peaks.insert(0, "peak_id", [f"chr1_{start}_{start + 9}" for start in range(len(peaks))])
    peaks.to_parquet(tmp_path / "base.parquet")
    assert named_edges(load(TABLE, tmp_path / "base.parquet")) == UNSIGNED


def test_numeric_ids_are_a_list_and_not_a_matrix(saved):
    edges = load_edges(saved("7157\t1026\t1\n7157\t581\t-1\n4609\t007\t1\n")).table
    assert edges["target"].tolist() == ["1026", "581", "007"]


def test_a_square_matrix_needs_its_direction():
    ring = pd.DataFrame(np.roll(np.eye(10), 1, axis=1), GENES, GENES)
    with pytest.raises(InputError, match="either could be the regulators"):
        load(TABLE, ring)
    assert ("ESRRB", "GATA6", 0) in named_edges(load(TABLE, ring, prior_direction="forward"))
    assert ("GATA6", "ESRRB", 0) in named_edges(load(TABLE, ring, prior_direction="reverse"))


def test_opposite_signs_zero_weights_and_self_edges():
    extra = [("SOX2", "NANOG", -1), ("MYC", "PAX6", 0), ("MYC", "MYC", 1)]
    dataset = load(TABLE, prior(EDGES + extra))
    assert named_edges(dataset) == {("SOX2", "NANOG", 0), *EDGES[1:]}
    for note in ("taken as unknown: 1", "no edge: 1", "self-edges left out: 1"):
        assert note in summary(dataset)


def test_a_blank_weight_is_an_edge_of_unknown_sign(saved):
    dataset = load(TABLE, saved(SIGNED_LAYOUTS["header"] + "MYC\tPAX6\n"))
    assert named_edges(dataset) == {("MYC", "PAX6", 0), *EDGES}


def test_an_unmeasured_gene_changes_no_other_row():
    dataset = load(TABLE, prior([("AAAS", "KLF4", 1), *EDGES[::-1], ("MYC", "ZZZ3", 1)]))
    assert_same(dataset, load(TABLE, prior()))
    assert "a gene was not measured: 1" in summary(dataset)
    assert "has under 3 targets: 1" in summary(dataset)


def test_an_unmeasured_source_with_enough_targets_is_a_regulator():
    hidden = [("ZEB1", target, -1) for target in ("KLF4", "MYC", "PAX6")]
    network = prior([*EDGES, *hidden, ("AP1", "KLF4", 1), ("AP1", "MYC", 1)])
    dataset = load(TABLE, network)
    assert (dataset.unmeasured, dataset.regulators.tolist()) == (("ZEB1",), [4, 8, 10])
    assert named_edges(dataset) == {*EDGES, *hidden}
    named = load(TABLE, network, regulators="ap1,MYC")
    assert (named.unmeasured, named.regulators.tolist()) == (("AP1", "ZEB1"), [4, 10])
    assert dataset_for(TABLE, FitOptions(model="paper", prior=network)).unmeasured == ()


def test_a_source_that_is_not_expressed_is_no_unmeasured_regulator():
    table = counts(np.ones(8))
    table.loc["G000"] = 0
    network = prior([(source, f"G01{n}", 1) for source in ("G000", "G001") for n in range(5)])
    dataset = load(table, network)
    assert (dataset.unmeasured, len(dataset.prior.sources)) == ((), 5)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([("y" + s, "y" + t, w) for s, t, w in EDGES], "matches nothing.*yESRRB.*ESRRB"),
        ([("MYC", f"y{n}", 1) for n in range(20)], "next to nothing: only 1 of its 21"),
        ([(t, "M_" + s, w) for s, t, w in EDGES], r"7 sources.*none of its 2 targets \(M_MYC"),
        ([(t, s, w) for s, t, w in EDGES], "swapped: it has 7 measured sources.*MYC, SOX2"),
        ([(s, t, 0) for s, t, _ in EDGES], "8 have weight 0"),
    ],
)
def test_each_mismatch_has_its_message(edges, message):
    with pytest.raises(InputError, match=message):
        load(TABLE, prior(edges))
    with pytest.raises(InputError, match=message):
        evaluate_network(prior(EDGES), prior(edges), genes=GENES)


def test_a_prior_needs_no_measured_source_but_known_edges_do():
    motifs = prior([("M_" + source, target, weight) for source, target, weight in EDGES])
    assert load(TABLE, motifs).unmeasured == ("M_MYC", "M_SOX2")
    with pytest.raises(InputError, match=r"7 targets.*none of its 2 sources \(M_MYC"):
        evaluate_network(prior(EDGES), motifs, genes=GENES)


def test_a_swapped_network_is_not_joined():
    swapped = prior([(target, source, weight) for source, target, weight in EDGES])
    with pytest.raises(InputError, match=r"swapped: it has 7 sources.*--network-columns"):
        phoenix_cli.prior(network=[swapped])


def test_a_swapped_prior_can_be_turned_round():
    swapped = prior([(target, source, weight) for source, target, weight in EDGES])
    assert named_edges(load(TABLE, swapped, prior_direction="reverse")) == set(EDGES)


def test_text_among_weights_is_refused(saved):
    with pytest.raises(InputError, match=r"column weight, row 9 \(MYC\), holds 'high'"):
        load(TABLE, saved(SIGNED_LAYOUTS["header"] + "MYC\tPAX6\thigh\n"))


def test_other_columns_are_kept(saved):
    text = "source\ttarget\tweight\tscore\tin_prior\nA\tB\t-0.5\t2\ttrue\nA\tC\t0\t1\tfalse\n"
    edges = load_edges(saved(text)).table
    assert edges.iloc[:, 2:].to_dict("list") == {
        "weight": [-0.5, 0], "sign": [-1, 0], "score": [2, 1], "in_prior": [True, False],
    }  # fmt: skip
    assert load_edges(saved("TF,target,importance\nA,B,3\n")).table["score"].tolist() == [3]


def all_pairs():
    """Every pair, with a 1 in `true` for the edges."""
    pairs = [(source, target) for source in ("MYC", "SOX2") for target in GENES if source != target]
    table = pd.DataFrame(pairs, columns=["tf", "gene"])
    return table.assign(true=[int((*pair, 0) in UNSIGNED) for pair in pairs])


def test_regulons_in_a_gmt_file(saved):
    text = "SOX2(+)\tna\tNANOG\tKLF4\tPAX6\nSOX2(-)\tna\tGATA6\nMYC(-)\tna\tTBXT\n"
    text += "MYC(+)\tna\tLIN28A\tESRRB\tKLF4\n"
    assert named_edges(load(TABLE, saved(text, "regulons.gmt"))) == set(EDGES)


def test_pandas_output_gives_the_edges_that_went_in(saved):
    table = all_pairs().rename(columns={"true": "motif"}).assign(force=np.linspace(-3, 3, 18))
    assert named_edges(load(TABLE, table)) == UNSIGNED
    path = saved(table.to_csv(header=False, index=False))
    with pytest.raises(InputError, match="--prior-columns '1,2,3'"):
        load(TABLE, path)
    assert named_edges(load(TABLE, path, prior_columns="1,2,3")) == UNSIGNED


@pytest.mark.parametrize("name", ["qvalue", "p.adj", "n_references", "PMID"])
def test_a_weight_comes_only_from_a_column_known_to_hold_one(name):
    dataset = load(TABLE, prior().rename(columns={"weight": name}).assign(**{name: range(8)}))
    assert named_edges(dataset) == UNSIGNED
    assert set(dataset.prior.weights) == {1}
    assert f"columns not used: 1 ({name})" in summary(dataset)


@pytest.mark.parametrize(
    ("table", "answer", "edges"),
    [
        (prior().rename(columns={"weight": "lfc"}), "source,target,lfc", set(EDGES)),
        (prior().replace({1: "+", -1: "-"}).rename(columns={"weight": "x"}), "1,2,3", set(EDGES)),
        (all_pairs(), "TF,gene,true", UNSIGNED),
        (prior().set_axis(list("abc"), axis=1).assign(c=prior()["target"]), "a,c", UNSIGNED),
    ],
)
def test_a_doubt_about_columns_is_a_question(table, answer, edges):
    with pytest.raises(InputError, match="--prior-columns"):
        load(TABLE, table)
    assert named_edges(load(TABLE, table, prior_columns=answer)) == edges


def ap(network, **options):
    return evaluate_network(network, prior(), **options).set_index("measure")["network"]["ap"]


def test_a_ranking_is_scored_by_a_column_known_to_rank(caplog):
    table = all_pairs()[["gene", "tf", "true"]].assign(other=np.arange(18))
    assert ap(table.rename(columns={"true": "combined_confidences"})) == 1
    with pytest.raises(InputError, match="true, other with --score-column"):
        ap(table)
    assert ap(table, score_column="true") == 1
    assert ap(table.assign(pvalue=1 - table["true"] * 0.99), score_column="pvalue") == 1
    assert "tie" not in caplog.text
    assert ap(table[["tf", "gene"]]) < 0.5
    assert "All rows of the network tie" in caplog.text


@pytest.mark.parametrize("spelling", [str, int])
def test_a_column_of_activation_flags_gives_the_signs(saved, spelling):
    rows = (f"{source},{target},1,{spelling(sign > 0)},0.5" for source, target, sign in EDGES)
    text = "\n".join(["from,to,weight,activation,EC50", *rows])
    assert named_edges(load(expression(), saved(text), sheet())) == set(EDGES)


def test_listed_regulators_that_are_dropped_are_named(saved):
    table = counts([1] * 8)
    table.loc["G001"] = 0
    dataset = load(table, None, sheet(), regulators=saved("G000\nG001\nG002\n"))
    assert "dropped as unexpressed or without targets: 1 (G001)" in summary(dataset)
