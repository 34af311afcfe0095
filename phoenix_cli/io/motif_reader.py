"""Motifs as MEME, JASPAR, TRANSFAC, HOMER, HOCOMOCO and CIS-BP write them, and tables of names."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from phoenix_cli.errors import InputError
from phoenix_cli.genome.motifs import BASES, Motif, MotifLibrary
from phoenix_cli.io.source import Content, read_content
from phoenix_cli.io.tables import table_of_content
from phoenix_cli.wording import examples, log_notes, tally

logger = logging.getLogger(__name__)

PSEUDOCOUNT = 0.5  # sites, spread over the four bases
USUAL_SITES = 20.0  # behind a matrix of probabilities that does not say, as in MEME
WIDEST = 500
JASPAR_GROUPS = (
    "vertebrates",
    "plants",
    "insects",
    "fungi",
    "nematodes",
    "urochordates",
    "diatoms",
)
_ROW = re.compile(r"(?i)([ACGTU](?=[\s:|\[]))?[\s:|\[]*([-+]?\.?\d[-+.\de\s]*)\]?\s*[a-z]?")
_LIKE_A_ROW = re.compile(r"(\S+\s+)?\[?\s*[-+]?\.?\d\S*\s+\S+\s+\S|[-+]?\.?\d")
_POSITIONS = re.compile(r"(?i)(P[0O]|Pos)\s+A\s+C\s+G\s+[TU]")
_MOTIF_COLUMNS = ("Motif_ID", "Model", "Motif", "matrix_id")
_FACTOR_COLUMNS = ("TF_Name", "Transcription factor", "Factor", "TF", "gene", "gene_name", "name")


@dataclass(frozen=True)
class _Record:
    id: str
    name: str
    matrix: np.ndarray | None  # positions x bases; None if its rows do not make one
    sites: float | None = None
    listed: tuple[str, ...] = ()  # other names of its factor


def read_motifs(sources: Sequence[Path | str]) -> MotifLibrary:
    library, empty = MotifLibrary(), []
    for source in sources:
        if str(source).lower().startswith("jaspar:"):
            library.motifs.extend(
                _motif(record) for record in _from_jaspar(str(source)[7:].lower())
            )
            continue
        for path in _files(Path(source)):
            empty += _read_file(path, library)
    log_notes(tally("Motifs without a matrix, left out", empty))
    if not library.motifs:
        raise InputError(f"--motifs ({examples(sources)}) holds no motif's matrix. Add the motifs.")
    return library


def _files(path: Path) -> list[Path]:
    return (
        sorted(each for each in path.glob("[!.]*") if each.is_file()) if path.is_dir() else [path]
    )


def _read_file(path: Path, library: MotifLibrary) -> list[str]:
    """Add its motifs or its names to the library, and return the IDs of those without a matrix."""
    content = read_content(path, "motif file")
    lines = [line.strip() for line in content.utf8().decode().replace('"', "").splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    stem = re.sub(r"(?i)(\.(txt|p[fcwp]m|motif|jaspar|mat|meme))?(\.gz)?$", "", path.name)
    stem = next(iter(re.findall(r"M\d+_\d\.\d\d", stem)), stem)  # CIS-BP's ID is only there
    if any(re.match(r"(letter-probability|log-odds) matrix", line) for line in lines):
        records = list(_meme_records(lines))
    elif any(map(_POSITIONS.fullmatch, lines)):
        records = list(_transfac_records(lines, stem))
    else:
        records = list(_headed_records(lines, stem))
    if all(record.matrix is None for record in records):
        _read_names(content, lines, library)
        return []
    if records[-1].matrix is None:
        logger.warning("%s is cut off in its last motif, %s.", content.label, records.pop().id)
    for record in records:
        if record.matrix is None or len(record.matrix) > WIDEST:
            raise InputError(
                f"{content.label} has a broken matrix for {record.id}. Each of its positions, of "
                f"which there may be {WIDEST}, needs a number for A, C, G and T."
            )
        if record.matrix.any():
            library.motifs.append(_motif(record))
            library.factors.extend((record.id, name) for name in record.listed)
    return [each.id for each in records if each.matrix is not None and not each.matrix.any()]


def _motif(record: _Record) -> Motif:
    """From counts, probabilities, or log odds against equal bases."""
    values = record.matrix
    assert values is not None
    is_log = bool((values < 0).any())
    if is_log:  # in nats, bits or MEME's hundredths of a bit: the one that gives probabilities
        choices = [np.exp((values * unit).clip(max=50)) / 4 for unit in (1, *np.log([2, 2**0.01]))]
        values = min(choices, key=lambda each: np.abs(np.log(each.sum(1) + 1e-30)).mean())
    totals = values.sum(1, keepdims=True)
    counted = not is_log and totals.max() > 1.5
    counts = values if counted else values / totals.clip(min=1e-30) * (record.sites or USUAL_SITES)
    counts = counts + PSEUDOCOUNT / len(BASES)
    return Motif(record.id, record.name, counts / counts.sum(1, keepdims=True))


def _numbers(lines: Sequence[str]) -> tuple[np.ndarray | None, str]:
    """Return the run of rows of numbers that the lines begin with, and the rows' letters."""
    rows = [row for row in takewhile(bool, map(_ROW.fullmatch, lines)) if row]
    if any(map(_LIKE_A_ROW.match, lines[len(rows) : len(rows) + 1])):  # or a bad cell would end it
        return None, ""
    letters = "".join(row[1] or "" for row in rows).upper().replace("U", "T")
    try:
        values = np.array([row[2].split() for row in rows], dtype=float)
    except ValueError:  # uneven rows, or a number such as 1.2.3
        return None, letters
    return values if np.isfinite(values).all() else None, letters


def _meme_records(lines: list[str]) -> Iterator[_Record]:
    """A log-odds matrix is used only where there are no probabilities."""
    for part in re.split(r"(?m)^MOTIF\s+", "\n".join(lines))[1:]:
        title, *body = part.split("\n")
        motif_id, *others = re.sub(r"\bwidth\s*=.*", "", title).split() or [""]
        named = others and not re.fullmatch(r"(MEME|DREME|STREME)(-\d+)?", others[0])
        kinds = "letter-probability matrix", "log-odds matrix"
        tops = [n for kind in kinds for n, line in enumerate(body) if line.startswith(kind)]
        matrix, stated = None, {}
        if tops:
            stated = dict(re.findall(r"\b(w|nsites)\s*=\s*(\d+)", body[tops[0]]))
            matrix = _numbers(body[tops[0] + 1 :])[0]
        if matrix is not None and matrix.shape != (int(stated.get("w", len(matrix))), len(BASES)):
            matrix = None
        name = _name(others[0] if named else motif_id)
        yield _Record(motif_id, name, matrix, float(stated.get("nsites", 0)))


def _transfac_records(lines: list[str], stem: str) -> Iterator[_Record]:
    """CIS-BP's are alike: lines of a key and a value, and then numbered rows under their header."""
    facts: dict[str, str] = {}
    for place, line in enumerate(lines):
        if fact := re.fullmatch(r"(AC|ID|NA|Motif|TF Name|Gene)\s+(\S.*)", line):
            facts[fact[1]] = fact[2]
        elif _POSITIONS.fullmatch(line):
            rows = _numbers(lines[place + 1 : place + WIDEST + 2])[0]
            whole = rows is not None and (not rows.size or rows.shape[1] == 1 + len(BASES))
            matrix = rows.reshape(-1, 1 + len(BASES))[:, 1:] if rows is not None and whole else None
            motif_id = next((facts[key] for key in ("Motif", "AC", "ID") if key in facts), stem)
            name = next((facts[key] for key in ("TF Name", "NA", "ID") if key in facts), motif_id)
            listed = (facts["Gene"].partition("-TAIR")[0],) if "Gene" in facts else ()
            yield _Record(motif_id, _name(name), matrix, listed=listed)
            facts = {}


def _headed_records(lines: list[str], stem: str) -> Iterator[_Record]:
    """After `>` and a title, or alone in a file: a row for each base, or for each position."""
    before, *parts = re.split(r"(?m)^>", "\n".join(lines))
    for part in parts or [f"{stem}\n{before}"]:
        title, *body = part.split("\n")
        words = (title.split("\t") if "\t" in title else title.split()) or [stem]
        is_homer = len(words) > 2 and "\t" in title  # a consensus, a name and a threshold
        motif_id, name = words[1 if is_homer else 0], words[min(1, len(words) - 1)]
        yield _Record(motif_id.strip(), _name(name), _by_position(*_numbers(body)))


def _by_position(values: np.ndarray | None, letters: str) -> np.ndarray | None:
    if values is None or not values.size:
        return None
    if letters:
        return values[np.argsort(list(letters))].T if sorted(letters) == list(BASES) else None
    # Four rows of four are read the way in which all positions have the same total.
    if values.shape[1] == 4 and (
        len(values) != 4 or np.ptp(values.sum(1)) <= np.ptp(values.sum(0))
    ):
        return values
    return values.T if len(values) == 4 else None


def _name(title: str) -> str:
    """Take it out of HOMER's ACGT_Ascl1(bHLH)/the experiment/Homer, or TRANSFAC's V$MYOD_01."""
    name = title.rpartition("BestGuess:")[2].strip()
    if homer := re.match(r"(?:[ACGTRYSWKMBDHVN]{6,}_)?(.+?)\([^/]*\)[^/]*/", name):
        return homer[1]
    return re.sub(r"^[A-Z]\$", "", name)


def _read_names(content: Content, lines: list[str], library: MotifLibrary) -> None:
    """CIS-BP's TF_Information, HOCOMOCO's annotation, or any columns named motif and factor."""
    table = table_of_content(content) if lines else None
    if table is not None and (factor := table.find(_FACTOR_COLUMNS)) is not None:
        motif, gene = table.find(_MOTIF_COLUMNS), table.find(["DBID"])
        for pairs, column in ((library.factors, motif), (library.synonyms, gene)):
            if column is not None:
                pairs.extend(
                    dict.fromkeys(zip(table.text(column), table.text(factor), strict=True))
                )
        if motif is not None or gene is not None:
            return
    raise InputError(
        f"{content.label} holds neither a whole DNA motif nor a table of motifs' factors: it "
        f"begins {examples(map(repr, lines), 2)}. Give MEME, JASPAR, TRANSFAC, HOMER, HOCOMOCO or "
        "CIS-BP matrices, or columns named motif and factor."
    )


def _from_jaspar(group: str) -> Iterator[_Record]:
    if group not in JASPAR_GROUPS:
        raise InputError(f"JASPAR has no '{group}'. Choose from {', '.join(JASPAR_GROUPS)}.")
    try:
        from pyjaspar import jaspardb
    except ImportError as error:
        raise InputError(
            f"jaspar:{group} needs pyjaspar. Run `pip install pyjaspar`, or give a file."
        ) from error
    database = jaspardb()
    logger.info("Motifs: %s CORE %s", database.release, group)
    for motif in database.fetch_motifs(collection="CORE", tax_group=[group]):
        yield _Record(motif.matrix_id, motif.name, np.array([motif.counts[b] for b in BASES]).T)
