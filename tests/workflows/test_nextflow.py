"""Run the pipeline's commands in its order, without Nextflow itself."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pandas as pd

from phoenix_cli import load_model


def test_the_commands_of_every_process_lead_to_the_results(
    phoenix, root, stimulus, stimulus_file, monkeypatch
):
    pipeline = (root / "workflows/nextflow/main.nf").read_text()
    scripts = dict(re.findall(r'process (\w+) \{.*?"""(.*?)"""', pipeline, re.DOTALL))
    unused = set(scripts)

    def run(process, **values):
        values |= {"task.cpus": 1}
        script = re.sub(r"\$\{(.+?)\}", lambda name: str(values[name[1]]), scripts[process])
        for program, *arguments in map(shlex.split, script.strip().splitlines()):
            result = phoenix(*arguments)
            assert (program, result.status) == ("phoenix", 0), result.err
        unused.discard(process)

    # Fitting is slow and tested elsewhere, so each job gets its part of a ready ensemble.
    ensemble = load_model(stimulus_file)

    def ready_part(*_, only_member, **__):
        return replace(ensemble, members=[ensemble.members[only_member - 1]])

    monkeypatch.setattr("phoenix_cli.fitting.fit_model", ready_part)
    for number, name in enumerate(("genome.fa.gz", "genes.gtf", "motifs.jaspar"), 2):
        Path(f"file{number}").symlink_to(root / "test_data/genome" / name)
    run("PRIOR", options="--genome file2 --annotation file3 --motifs file4")
    Path("built_prior.tsv").rename("prior.tsv")
    staged = {"expression": "counts.tsv", "file1": "samples.tsv"}
    for name, source in {**staged, "gene_sets.gmt": "gene_sets.gmt"}.items():
        Path(name).symlink_to(stimulus / source)
    options = "--samples file1 --input dose --prior prior.tsv"
    run("DESIGN", options=options)
    for part in (1, 2, 3):
        run("MEMBER", part=part, members=3, options=options, checkpoints="'.'")
    run("MODEL", parts=" ".join(f"member_{part}.safetensors" for part in (2, 3, 1)))
    run("FINDINGS")
    for screen, command in {"knockouts": "perturb", "influence": "influence"}.items():
        for part in (1, 2):
            run("SHARD", screen=screen, command=command, condition="control", part=part, shards=2)
        run("SCREEN", screen=screen, parts=f"{screen}_1.tsv {screen}_2.tsv")
    run("DIFFERENCES", condition="stimulated", reference="control")
    for kind, scores in {"influence": "influence.tsv", "differences": "changed_genes.tsv"}.items():
        run("PATHWAYS", kind=kind, scores=scores)

    assert not unused
    assert json.loads(Path("metrics.json").read_text())["validation"]["regulation_supported"]
    for name in ("network", "activity", "knockouts", "influence_pathways", "differences_pathways"):
        assert len(pd.read_csv(f"{name}.tsv", sep="\t"))
