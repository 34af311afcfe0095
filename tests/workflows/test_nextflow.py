"""Run the pipeline's commands in its order, without Nextflow itself."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import pandas as pd

from phoenix_cli import load_model, save_model
from phoenix_cli.api import fit


def test_the_commands_of_every_process_lead_to_the_results(
    phoenix, root, ensemble_file, monkeypatch
):
    pipeline = (root / "workflows/nextflow/main.nf").read_text()
    scripts = dict(re.findall(r'process (\w+) \{.*?"""(.*?)"""', pipeline, re.DOTALL))
    unused = set(scripts)

    def run(process, **values):
        values |= {"task.cpus": 1, "scores.baseName": Path(values.get("scores", "")).stem}
        command = re.sub(r"\$\{(.+?)\}", lambda name: str(values[name[1]]), scripts[process])
        program, *arguments = shlex.split(command)
        result = phoenix(*arguments)
        assert (program, result.status) == ("phoenix", 0), result.err
        unused.discard(process)

    # Training is slow and tested elsewhere, so each job gets its part of a ready ensemble.
    ensemble = load_model(ensemble_file)

    def ready_part(*_, only_member, **__):
        return replace(ensemble, members=[ensemble.members[only_member - 1]])

    monkeypatch.setattr(fit, "fit_model", ready_part)
    staged = {"expression": "counts.tsv", "samples": "samples.tsv", "prior": "prior.tsv"}
    for name, source in {**staged, "gene_sets.gmt": "gene_sets.gmt"}.items():
        Path(name).symlink_to(root / "test_data/bulk" / source)
    for part in (1, 2, 3):
        run("MEMBER", condition="control", part=part, members=3, options="", checkpoints="'.'")
    run("MODEL", parts=" ".join(f"member_{part}.safetensors" for part in (2, 3, 1)))
    run("NETWORK")
    for part in (1, 2):
        run("SHARD", part=part, shards=2)
    run("INFLUENCE", parts="influence_1.tsv influence_2.tsv")
    Path("reference.safetensors").symlink_to("model.safetensors")
    changed = replace(ensemble.field, rate=ensemble.field.rate.sqrt())
    save_model(replace(ensemble, field=changed), "target.safetensors")
    run("DIFFERENCES")
    for scores in ("influence.tsv", "differences.tsv"):
        run("PATHWAYS", scores=scores)

    assert not unused
    for name in ("network", "changed_edges", "influence_pathways", "differences_pathways"):
        assert len(pd.read_csv(f"{name}.tsv", sep="\t"))
    unsharded = phoenix("influence", "model.safetensors").table()
    pd.testing.assert_frame_equal(pd.read_csv("influence.tsv", sep="\t"), unsharded, rtol=1e-3)
