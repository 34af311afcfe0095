import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

from phoenix_cli.errors import InputError
from phoenix_cli.simulation.random_starts import (
    Circuit,
    build_system,
    corrupted_prior,
    random_system,
    run_random_starts,
    solve,
)
from phoenix_cli.simulation.rules import Gate, format_rule, parse_rule


def hill(x, ec50, n):
    gain = (ec50**n - 1) / (2 * ec50**n - 1)
    return gain * x**n / (gain - 1 + x**n)


def slow_rule(rule, signals):
    if isinstance(rule, str):
        return signals[rule]
    total, *others = (slow_rule(part, signals) for part in rule.inputs)
    for other in others:
        total = total * other if rule.operator == "&" else total + other - total * other
    return 1 - total if rule.operator == "!" else total


def slow_derivative(system, x):
    level = dict(zip(system.genes, x, strict=True))
    signals = {gene: {} for gene in system.genes}
    for edge in system.edges.itertuples():
        signals[edge.target][edge.source] = hill(level[edge.source], edge.ec50, edge.hill)
    return [
        slow_rule(system.rules[gene], signals[gene]) - level[gene] if gene in system.rules else 0
        for gene in system.genes
    ]


def small_system(rule, sources="ABC", ec50=0.45):
    edges = pd.DataFrame({"source": list(sources), "target": "T", "weight": 1})
    return build_system(edges.assign(ec50=ec50, hill=2.0), np.random.default_rng(0), {"T": rule})


@pytest.mark.parametrize("seed", range(3))
def test_random_systems_match_a_gene_by_gene_solution(seed):
    generator = np.random.default_rng(seed)
    system = random_system(15, generator)
    start, times = generator.random(15), [0, 1, 4]
    slow = solve_ivp(
        lambda _, x: slow_derivative(system, x), (0, 4), start, t_eval=times, rtol=1e-6
    )
    np.testing.assert_allclose(solve(system, start[:, None], times)[:, 0], slow.y, atol=1e-4)


def test_held_regulators_give_the_closed_form():
    system, times = small_system("!(A & !B) | C"), np.array([0, 0.5, 2])
    starts = np.array([[0.9], [0.3], [0.6], [0.1]])
    a, b = hill(0.9, 0.45, 2), hill(0.3, 0.45, 2)
    goal = 1 - a * (1 - b)
    solved = solve(system, starts, times, held={"C": 0})[:, 0]
    np.testing.assert_allclose(solved[3], goal + (0.1 - goal) * np.exp(-times), atol=1e-5)
    assert list(system.edges.weight) == [-1, 1, 1]
    assert (solve(system, starts, times, held={"T": 0.7})[3] == 0.7).all()


def test_the_hill_function_is_finite_where_its_gain_is_not():
    production = Circuit(small_system("A", "A", ec50=0.5**0.5))
    np.testing.assert_allclose(production(np.array([[0.3], [0]])), 0.09)


def test_rules_bind_as_in_logic_and_survive_writing():
    rule = parse_rule("!A | B&`t(U) 1`")
    assert rule == Gate("|", (Gate("!", ("A",)), Gate("&", ("B", "t(U) 1"))))
    for drawn in [rule, *random_system(200, np.random.default_rng(1)).rules.values()]:
        assert parse_rule(format_rule(drawn)) == drawn


@pytest.mark.parametrize("text", ["", "A &", "(A | B", "A B", "A && B", "A)", "!" * 999 + "A"])
def test_a_malformed_rule_is_refused(text):
    with pytest.raises(InputError, match="The rule"):
        parse_rule(text)


def test_a_rule_must_name_its_gene_s_regulators():
    with pytest.raises(InputError, match="names A, D, but its regulators in the network are: A, B"):
        small_system("A & D")


@pytest.mark.parametrize("genes", [2, 3, 10, 500])
def test_random_networks_have_every_gene_and_no_self_edge(genes):
    system = random_system(genes, np.random.default_rng(genes))
    assert len(system.genes) == genes
    assert (system.edges.source != system.edges.target).all()


def test_the_prior_has_exactly_the_asked_share_moved():
    generator = np.random.default_rng(0)
    system = random_system(100, generator)
    prior = corrupted_prior(system, 0.25, generator)
    assert len(prior.drop_duplicates(["source", "target"])) == len(system.edges)
    assert len(prior) - len(prior.merge(system.edges)) == round(0.25 * len(prior))
    assert (prior.source != prior.target).all()


def test_noise_has_the_asked_size():
    system = random_system(50, np.random.default_rng(0))
    clean, noisy = (
        run_random_starts(system, np.random.default_rng(1), 20, (0, 2, 3, 7, 9), noise).expression
        for noise in (0, 0.1)
    )
    assert (noisy - clean).to_numpy().std() == pytest.approx(0.1, rel=0.05)
