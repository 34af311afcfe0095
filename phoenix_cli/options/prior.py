"""The options of `prior`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from phoenix_cli.errors import InputError
from phoenix_cli.options.commands import RESULT, DeviceOption
from phoenix_cli.options.declaration import Panel, Source
from phoenix_cli.options.input_files import GeneMapOption

PromoterKind = Literal["operons", "compact", "window"]

_GENOME, _PROMOTERS, _NETWORKS = Panel("From a genome"), Panel("Promoters"), Panel("From networks")
_FILES = {"default": (), "typed_as": list[Path] | None, "reads": True}
_FARTHEST = 1_000_000
_OF_A_SCAN = "peaks", "promoters", "upstream", "downstream", "keep_unmatched", "density"


class BuildPriorOptions(GeneMapOption, DeviceOption):
    genome: Path | str | None = _GENOME.file("FASTA", "The genome, plain or gzipped.")
    annotation: Path | str | None = _GENOME.file("GTF|GFF3", "Its genes, plain or gzipped.")
    motifs: Sequence[Path | str] = _GENOME.option(
        "FILE...",
        "Files or folders of motifs (MEME, JASPAR, TRANSFAC, HOMER, HOCOMOCO, CIS-BP) and tables "
        "of their factors' names; or jaspar:vertebrates, :plants, :insects, :fungi or :nematodes.",
        **_FILES,
    )
    peaks: Sequence[Source] = _GENOME.option(
        "BED",
        "ATAC or ChIP peaks, which weight sites and bring in distant ones. Repeatable.",
        **_FILES,
    )
    promoters: PromoterKind | None = _PROMOTERS.option(
        None,
        "compact stops at the neighbouring gene, operons also passes sites along operons, and "
        "window goes round each start. Default: as suits the annotation.",
    )
    upstream: int | None = _PROMOTERS.option(
        "N", "Most bases before a start. Default: 1000.", least=1, most=_FARTHEST
    )
    downstream: int | None = _PROMOTERS.option(
        "N", "Bases after a start. Default: 250 in a window, else 0.", least=0, most=_FARTHEST
    )
    peak_distance: int | None = _PROMOTERS.option(
        "N",
        "Bases over which a distant peak's weight falls to 1/e; 0 takes none. Default: the median "
        "gap between genes in a window, else 0.",
        least=0,
        most=_FARTHEST,
    )
    network: Sequence[Source] = _NETWORKS.option(
        "FILE",
        "A network to join: curated, ChIP targets, or from extract-grn. Repeatable.",
        **_FILES,
    )
    network_columns: Sequence[str] = _NETWORKS.option(
        "A,B[,C]|auto",
        "A network's source, target and weight or sign. Give it once for each --network, or never.",
        default=(),
        typed_as=list[str] | None,
    )
    density: float = RESULT.option(
        "SHARE",
        "The share of all factor-gene pairs to list. Probable sites and each factor's best genes "
        "are listed besides.",
        0.05,
        least=0,
        most=1,
    )
    keep_unmatched: bool = RESULT.option(
        None, "Keep motifs that match no gene, as regulators under their own names.", False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("motifs", "peaks", "network", "network_columns"):
            value = getattr(self, name)
            several = value if isinstance(value, list | tuple) else [] if value is None else [value]
            object.__setattr__(self, name, tuple(several))
        needed = {"genome": self.genome, "annotation": self.annotation, "motifs": self.motifs}
        absent = " and ".join(f"--{name}" for name, value in needed.items() if not value)
        if absent and (self.genome or self.motifs):
            raise InputError(f"A scan needs a genome, its annotation and motifs. Add {absent}.")
        if absent and not self.network:
            raise InputError("Give --genome, --annotation and --motifs, or --network, or both.")
        if absent and (idle := [name for name in _OF_A_SCAN if name in self.given()]):
            raise InputError(f"--{idle[0].replace('_', '-')} belongs to a scan. Add {absent}.")
        if self.peak_distance is not None and not self.peaks:
            raise InputError("--peak-distance needs --peaks.")
        if len(self.network_columns) not in (0, len(self.network)):
            raise InputError("Give --network-columns once for each --network, in the same order.")
