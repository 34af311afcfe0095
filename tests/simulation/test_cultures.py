from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.special import expit

from phoenix_cli.errors import InputError
from phoenix_cli.simulation.cultures import Noise, laboratory, run_cultures
from phoenix_cli.simulation.draws import PriorQuality, draw_counts, draw_prior
from phoenix_cli.simulation.organism import Regimen, random_organism
from phoenix_cli.simulation.promoters import KINETICS, Promoters, steepest_slopes
from phoenix_cli.simulation.response import perturbation_effects, respond

STIMULATED = {"dose_a": 10}


def organism_of(seed=0, genes=60, regulators=10, **options):
    return random_organism(np.random.default_rng(seed), genes, regulators, **options)


def slow_transcription(sites, activity, kinetics):
    bound = [(s, 1 / (1 + (s.half / activity[s.source]) ** s.hill)) for s in sites]
    if kinetics == "hill":
        return np.prod([1 - share + share * s.fold**s.weight for s, share in bound])
    if kinetics == "logistic":
        drive = sum(s.weight * np.log(s.fold) * (share - 0.5) for s, share in bound)
        return 1 + 19 * expit(drive * (20**0.5 + 1) / (20**0.5 - 1))
    up, down = (sum((s.fold - 1) * x for s, x in bound if s.weight == sign) for sign in (1, -1))
    return (1 + up) / (1 + down)


def slow_course(organism, doses, folds, times):
    """Integrate every gene, protein and gate by name, beginning long before the stimulus."""
    genes, regulators = list(organism.genes.index), list(organism.regulators)
    gates, edges = list(organism.gates.itertuples()), list(organism.edges.itertuples())
    sites = [[edge for edge in edges if edge.target == gene] for gene in genes]
    rest = [slow_transcription(s, dict.fromkeys(genes, 1), organism.kinetics) for s in sites]
    decay, turnover = organism.genes.decay.to_numpy(), organism.proteins.turnover.to_numpy()
    cuts = np.cumsum([len(genes), len(regulators), len(gates)])

    def activities(state):
        _, proteins, signals, brakes = np.split(state, cuts)
        found = {name: p * folds.get(name, 1) for name, p in zip(regulators, proteins, strict=True)}
        for gate, signal, brake in zip(gates, signals, brakes, strict=True):
            found[gate.regulator] *= 2 ** (gate.strength * (signal - brake))
        return found

    def derivative(time, state):
        mrna, proteins, signals, brakes = np.split(state, cuts)
        activity = activities(state)
        made = np.array([slow_transcription(s, activity, organism.kinetics) for s in sites]) / rest
        given = [doses.get(gate.stimulus, 0) * (time > 0) for gate in gates]
        return [
            *decay * (made - mrna),
            *turnover * (mrna[: len(proteins)] - proteins),
            *(
                g.onset * (u / (u + g.ec50) - s)
                for g, u, s in zip(gates, given, signals, strict=True)
            ),
            *(
                g.adapting * (g.adaptation * s - b)
                for g, s, b in zip(gates, signals, brakes, strict=True)
            ),
        ]

    start = np.append(np.ones(cuts[1]), np.zeros(2 * len(gates)))
    start = solve_ivp(derivative, (-300, 0), start, "LSODA", rtol=1e-7, atol=1e-9).y[:, -1]
    states = solve_ivp(derivative, (0, times[-1]), start, t_eval=times, rtol=1e-7, atol=1e-9).y
    activity = pd.DataFrame([activities(state) for state in states.T]).T
    return np.log2(pd.DataFrame(states[: cuts[0]], genes)), np.log2(activity)


@pytest.mark.parametrize("kinetics", KINETICS)
def test_a_dosed_mutant_matches_a_gene_by_gene_solution(kinetics):
    organism, times = organism_of(1, 16, 6, kinetics=kinetics), [0, 0.5, 2, 3, 8]
    down, up = organism.regulators[:2]
    doses = {"dose_a": 10, "dose_b": 1}
    found = respond(organism, {"x": Regimen(doses, down, folds={up: 4})}, times)
    mrna, activity = slow_course(organism, doses, {down: 1 / 128, up: 4}, times)
    mrna.loc[down] -= 0 if organism.proteins.keeps_mrna[down] else 7
    np.testing.assert_allclose(found.expression, mrna.loc[organism.measured], atol=1e-3)
    np.testing.assert_allclose(found.activity, activity.sort_index(), atol=1e-3)
    assert np.ptp(found.expression, axis=1).max() > 0.2


@pytest.mark.parametrize("seed", range(6))
def test_cultures_start_at_rest_and_end_in_the_steady_state(seed):
    organism = organism_of(seed, 100, 40, kinetics=list(KINETICS)[seed % 3])
    mutant = organism.regulators[seed]
    arms = {
        "wild": Regimen(),
        "mutant": Regimen({}, mutant),
        "dosed": Regimen(STIMULATED, mutant, acute=True),
    }
    levels = respond(organism, arms, [0, 400, np.inf]).expression
    np.testing.assert_allclose(levels["wild"], 0, atol=1e-8)
    np.testing.assert_allclose(levels["dosed", 0], 0, atol=1e-8)
    np.testing.assert_allclose(levels["mutant", 0], levels["mutant", 400], atol=1e-3)
    np.testing.assert_allclose(levels["dosed", 400], levels["dosed", np.inf], atol=1e-3)


@pytest.mark.parametrize("kinetics", KINETICS)
def test_no_edge_is_steeper_than_its_bound_or_acts_against_its_sign(kinetics):
    organism = organism_of()
    genes, regulators, edges = organism.genes.index, organism.regulators, organism.edges
    promoters = Promoters(edges, regulators, genes, kinetics)
    activity = np.random.default_rng(0).lognormal(0, 1, (len(regulators), 200))
    for source, own in edges.groupby("source"):
        nudged = activity * np.exp(1e-5 * (regulators == source))[:, None]
        slopes = np.log(promoters(nudged) / promoters(activity))[genes.get_indexer(own.target)]
        relative = slopes / 1e-5 / (own.weight * steepest_slopes(own)).to_numpy()[:, None]
        assert 0 < relative.min() <= relative.max() <= 1


def test_a_knock_out_moves_only_what_lies_downstream_whatever_its_batch(monkeypatch):
    organism = organism_of()
    names = list(organism.regulators)
    together = perturbation_effects(organism, names, 8, Regimen(STIMULATED))
    monkeypatch.setattr("phoenix_cli.simulation.response._VALUES_AT_ONCE", 1)
    alone = perturbation_effects(organism, names, 8, Regimen(STIMULATED))
    np.testing.assert_allclose(together, alone, atol=1e-3)
    for name in names:
        reached = {name}
        for _ in names:
            reached |= set(organism.edges.target[organism.edges.source.isin(reached)])
        moved = set(together.index[together[name].abs() > 1e-6])
        assert {name} < moved | {name} <= reached


def test_a_rewired_regulator_acts_on_other_genes():
    organism = organism_of()
    name = organism.regulators.difference(
        organism.edges.source[organism.edges.target.isin(organism.regulators)]
    )[0]
    arms = {"before": Regimen(folds={name: 2}), "after": Regimen(folds={name: 2}, rewired=[name])}
    levels = respond(organism, arms, [np.inf]).expression.droplevel("time", axis=1)
    moved = {arm: set(levels.index[levels[arm].abs() > 1e-6]) for arm in arms}
    for arm, truth in {"before": organism.truth, "after": organism.rewired([name]).truth}.items():
        assert moved[arm] == set(truth.target[truth.source == name])
    assert moved["before"] != moved["after"]


@pytest.mark.parametrize(
    "arm",
    [Regimen({"dose_c": 1}), Regimen({}, "nobody"), Regimen({}, "G01:off"), Regimen(rewired=["x"])],
)
def test_an_arm_that_names_something_unknown_is_refused(arm):
    with pytest.raises(InputError):
        respond(organism_of(), {"x": arm}, [1])


def test_counts_have_the_negative_binomial_s_moments():
    counts = draw_counts(np.full(100_000, 50.0), 0.1, np.random.default_rng(0))
    assert (counts.mean(), counts.var()) == pytest.approx((50, 50 + 0.1 * 50**2), rel=0.02)


def test_counts_follow_the_response_with_one_offset_for_each_replicate(monkeypatch):
    organism = organism_of(genes=400)
    organism = replace(organism, genes=organism.genes.assign(abundance=1e9))
    arms, times = {"a": Regimen(), "b": Regimen(STIMULATED)}, [0, 1, 2, 8]
    noise = Noise(culture=0, batch=0.2, depth=0, dispersion=0)
    monkeypatch.setattr("phoenix_cli.simulation.cultures.TYPICAL_NOISE", noise)
    data = run_cultures(organism, arms, np.random.default_rng(0), times, 2)
    columns = list(zip(data.samples.condition, data.samples.time, strict=True))
    truth = respond(organism, arms, times)
    offsets = np.log2(data.expression / 1e9) - truth.expression[columns].to_numpy()
    by_batch = offsets.T.groupby(data.samples.batch.to_numpy())
    assert by_batch.std().to_numpy().max() < 0.01
    assert by_batch.mean().diff().iloc[1].std() == pytest.approx(0.2 * 2**0.5, rel=0.15)
    np.testing.assert_allclose(data.test_activity, truth.activity[columns], atol=1e-4)
    assert list(data.samples.dose_a[data.samples.trajectory == "b_r1"]) == [10] * 4


def test_the_laboratory_hides_what_it_tests():
    organism = organism_of(genes=200, regulators=20)
    data = laboratory(organism, np.random.default_rng(0), mutants=3)
    seen = set(data.samples.perturbation) - {""}
    assert len(seen) == 3
    assert set(data.test_knockouts) == set(organism.regulators) - seen
    assert len(data.expression) == 200
    assert len(data.test_activity.index.difference(data.expression.index)) == 2
    assert list(data.expression) == list(data.test_activity) == list(data.samples["sample"])
    unseen = respond(organism, {"x": Regimen({"dose_a": 3})}, [4]).expression.iloc[:, 0]
    np.testing.assert_allclose(data.test_inputs["dose_a=3,dose_b=0,time=4"], unseen, atol=1e-3)


@pytest.mark.parametrize(("coverage", "wrong"), [(0.6, 0.5), (1, 0), (0.3, 0.8), (0.5, 1)])
def test_the_prior_has_the_asked_shares(coverage, wrong):
    organism = organism_of(genes=300)
    truth, quality = organism.truth, PriorQuality(coverage, wrong, signed=True)
    prior = draw_prior(truth, organism.measured, quality, np.random.default_rng(0))
    right = len(prior.merge(truth))
    assert right == len(prior.merge(truth, on=["source", "target"]))
    assert right == (0 if wrong == 1 else round(coverage * len(truth)))
    assert 1 - right / len(prior) == pytest.approx(wrong, abs=0.005)
    assert not (prior.duplicated(["source", "target"]) | (prior.source == prior.target)).any()
