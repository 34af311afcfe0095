"""Run the pipeline's commands in its order, without Nextflow itself."""

import re
import shlex
from pathlib import Path

import pandas as pd


def test_the_commands_of_every_process_lead_from_counts_to_pathways(phoenix, root):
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

    staged = {"expression": "counts.tsv", "samples": "samples.tsv", "prior": "prior.tsv"}
    for name, source in {**staged, "gene_sets.gmt": "gene_sets.gmt"}.items():
        Path(name).symlink_to(root / "test_data/bulk" / source)
    for condition, role in {"control": "reference", "treated": "target"}.items():
        for part in (1, 2):
            run("MEMBER", condition=condition, part=part, members=2, options="", checkpoints="'.'")
        run("MODEL", parts="member_2.safetensors member_1.safetensors")
        Path(f"{role}.safetensors").write_bytes(Path("model.safetensors").read_bytes())
    run("NETWORK")
    for part in (1, 2):
        run("SHARD", part=part, shards=2)
    run("INFLUENCE", parts="influence_1.tsv influence_2.tsv")
    run("DIFFERENCES")
    for scores in ("influence.tsv", "differences.tsv"):
        run("PATHWAYS", scores=scores)

    assert not unused
    assert "LARGEST_HUBS" in list(pd.read_csv("differences_pathways.tsv", sep="\t").pathway[:3])
    unsharded = phoenix("influence", "model.safetensors").table()
    merged = pd.read_csv("influence.tsv", sep="\t")
    pd.testing.assert_frame_equal(merged, unsharded, rtol=1e-3)
