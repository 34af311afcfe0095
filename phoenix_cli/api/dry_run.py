"""`fit --dry-run`: how the inputs were read, and what a fit would need. It loads no torch."""

from phoenix_cli.api.inputs import describe_dataset
from phoenix_cli.data.dataset import Dataset


def describe_fit(dataset: Dataset, members: int = 0) -> str:
    gigabytes = expected_bytes(dataset, members) / 1e9
    lines = [*describe_dataset(dataset), f"Expected peak memory: about {gigabytes:.1f} GB"]
    return "\n".join(lines) + "\n"


def expected_bytes(dataset: Dataset, members: int) -> float:
    genes, samples = dataset.course.values.shape
    return 6e8 + 400 * genes * samples + 4000 * genes * (members + 1)
