import gzip

import pandas as pd
import pytest

from phoenix_cli.api.model_inputs import find_model_genes
from phoenix_cli.api.pathways import load_scored_sets
from phoenix_cli.errors import InputError
from phoenix_cli.genes.names import NameIndex
from phoenix_cli.io.gene_reader import read_scores
from tests.inputs.small_inputs import (
    EDGES,
    GENES,
    expression,
    load,
    named_edges,
    prior,
    summary,
)

ID_OF = {gene: f"ENSG{number:011}" for number, gene in enumerate(GENES)}
VERSIONED = [f"{name}.14" for name in ID_OF.values()]
BY_ID = {(ID_OF[s] + ".14", ID_OF[t] + ".14", w) for s, t, w in EDGES}


def test_names_are_kept_as_typed(saved):
    odd = ["007", "1-Mar", "2310009E13", "41157", "7157", "NA", "nan", "None", "Übx"]
    network = saved("NA\t007\nNA\tnan\nNA\t2310009E13\n", "prior.tsv")
    dataset = load(saved(expression(genes=odd).to_csv()), network)
    assert set(dataset.genes) == set(odd)
    assert named_edges(dataset) == {("NA", name, 0) for name in ("007", "nan", "2310009E13")}
    assert "turned into dates: 2 (1-Mar, 41157)" in summary(dataset)


def test_only_accessions_lose_their_version():
    index = NameIndex(["AL627309.1", "AL627309.3", "ENSG00000182378.14", "ENSG00000000003"])
    names = ["ENSG00000182378", "ENSG00000000003.2", "AL627309.3", "AL627309", "AL627309.2"]
    assert index.match(names).positions.tolist() == [2, 3, 1, -1, -1]


def test_ids_against_symbols_are_refused_with_examples():
    with pytest.raises(InputError, match=r"ESRRB.*ENSG00000000000\.14.*--gene-map"):
        load(expression(genes=VERSIONED), prior())


def test_ids_match_through_a_gene_name_column():
    dataset = load(expression(genes=VERSIONED).assign(gene_name=GENES), prior())
    assert named_edges(dataset) == BY_ID
    assert find_model_genes("sox2,MYC", dataset).tolist() == [8, 4]


@pytest.mark.parametrize(
    "line",
    [
        "{id}\t{name}",
        "{name},{id}",
        '1\tensembl\tgene\t1\t9\t.\t+\t.\tgene_id "{id}.2"; gene_type "x"; gene_name "{name}";',
    ],
)
def test_ids_match_through_a_gene_map(line, saved):
    text = "\n".join(line.format(id=ID_OF[name], name=name) for name in GENES)
    gene_map = saved(gzip.compress(text.encode()))
    assert named_edges(load(expression(genes=VERSIONED), prior(), gene_map=gene_map)) == BY_ID


def test_a_symbol_counts_for_each_of_its_probes():
    probes = [f"p{number}" for number in range(6)]
    table = expression(genes=probes).assign(symbol=["A", "A", "B", "C", "C", "D"])
    found = named_edges(load(table, prior([("A", "B", 1), ("A", "C", -1), ("A", "E", 1)])))
    targets = [("p2", 1), ("p3", -1), ("p4", -1)]
    assert found == {(source, *target) for source in ("p0", "p1") for target in targets}


def test_another_case_throughout_is_matched_with_a_note():
    dataset = load(expression(), prior([(s.title(), t.title(), w) for s, t, w in EDGES]))
    assert named_edges(dataset) == set(EDGES)
    assert "another species" in summary(dataset)


def test_case_is_not_ignored_where_it_tells_genes_apart():
    others = [f"g{number}" for number in range(20)]
    assert NameIndex(["Dl", *others]).match(["dl", *others]).positions[0] == -1
    assert NameIndex(["Dl", "dl"]).match(["DL", "dl"]).genes == [[], [1]]


def load_gene_sets(source, genes):
    return load_scored_sets(pd.Series(range(len(genes)), genes), source)[1]


def load_scores(source, column=None):
    return read_scores(source, column)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sets.gmt", "A\tMYC\tKLF4\tSOX2\nB\tPAX6\tTBXT\n"),
        ("sets.gmt", 'A\t"open quote\tMYC\tKLF4\tSOX2\nB\t5\' to 3"\tPAX6\tTBXT\n'),
        ("sets.gmt", "A\thttp://x.org/A\tMYC\tKLF4\tSOX2\nB\tna\tPAX6\tTBXT\n"),
        ("sets.gmx", "A\tB\nna\tna\nMYC\tPAX6\nKLF4\tTBXT\nSOX2\t\n"),
        ("sets.txt", "A\tB\nna\tna\nMYC\tPAX6\nKLF4\tTBXT\nSOX2\t\n"),
        ("sets.csv", "B,A\nPAX6,MYC\nTBXT,KLF4\n,SOX2\n"),
        ("sets.csv", "A,MYC\nA,KLF4\nA,SOX2\nB,PAX6\nB,TBXT\n"),
    ],
)
def test_gene_set_layouts(name, text, saved):
    sets = load_gene_sets(saved(text, name), GENES)
    found = {name: {GENES[gene] for gene in members} for name, members in sets.items()}
    assert found == {"A": {"MYC", "KLF4", "SOX2"}, "B": {"PAX6", "TBXT"}}


def test_a_description_that_is_the_sets_own_gene_is_no_member(saved):
    sets = load_gene_sets(saved("MYC_TARGETS\tMYC\tKLF4\tSOX2\tPAX6\n"), GENES)
    assert [GENES[gene] for gene in sets["MYC_TARGETS"]] == ["KLF4", "PAX6", "SOX2"]


def test_the_scored_genes_are_in_the_column_that_matches():
    scores = pd.DataFrame({"row": [f"r{n}" for n in range(10)], "hit": GENES, "score": range(10)})
    assert load_scored_sets(scores, {"A": GENES[:3]})[0].genes == tuple(GENES)
    with pytest.raises(InputError, match="--score-column"):
        load_scores(scores[["hit", "score"]].rename(columns={"score": "rank"}))


def test_gene_sets(saved):
    text = "first set\t\tSOX2\tMYC\t\t\nsecond\tsome words\tKLF4\tPAX6\tTBXT\tABSENT\n"
    genes = ["KLF4", "MYC", "PAX6 /// SOX2", "TBXT"]
    sets = load_gene_sets(saved(text), genes)
    assert {name: list(found) for name, found in sets.items()} == {
        "first set": [1, 2],
        "second": [0, 2, 3],
    }
    assert list(load_gene_sets({"set": ["KLF4 /// MYC", "TBXT"]}, genes)["set"]) == [0, 1, 3]
    with pytest.raises(InputError, match=r"matches nothing.*KLF4.*ENSG"):
        load_gene_sets(saved(text), VERSIONED)


def test_scores(saved):
    ranks = load_scores(saved("B\t2.5\nNA\t-1\nB\t3.5\nC\t\nTotal\t5\n"))
    assert (ranks.genes, ranks.values.tolist()) == (("B", "NA"), [3, -1])
    results = saved('"","baseMean","stat"\n"A",10,1.5\n"B",20,NA\n')
    assert load_scores(results, "STAT").values.tolist() == [1.5]
    with pytest.raises(InputError, match=r"baseMean, stat.*--score-column"):
        load_scores(results)
    assert load_scores(pd.Series({"A": 1.0})).genes == ("A",)


def test_regulators(saved):
    def regulators(*network, **options):
        return [GENES[gene] for gene in load(expression(), *network, **options).regulators]

    assert regulators() == regulators(prior(), regulators="all") == GENES
    assert regulators(prior()) == ["MYC", "SOX2"]
    assert regulators(prior(), regulators="PAX6, klf4") == ["KLF4", "PAX6"]
    assert regulators(regulators=str(saved("TF\nPAX6\nKLF4\nZEB1\n"))) == ["KLF4", "PAX6"]
    with pytest.raises(InputError, match=r"SOX3 is not in.*Did you mean SOX2"):
        regulators(regulators="MYC,SOX3")


def test_top_genes_keeps_quiet_regulators_and_named_genes():
    table = expression()
    table.loc[["SOX2", "PAX6", "TBXT"]] = 5 + table.loc[["SOX2", "PAX6", "TBXT"]] / 100
    dataset = load(table, prior(), top_genes=4, keep_genes="PAX6")
    loudest = table.var(axis=1).nlargest(4).index
    assert set(dataset.genes) == {*loudest, "SOX2", "MYC", "PAX6"}
    assert named_edges(dataset) == {edge for edge in EDGES if edge[1] in dataset.genes}
    with pytest.raises(InputError, match=r"TBXT was filtered out when .* fitted.*--top-genes"):
        find_model_genes(["TBXT"], dataset)
