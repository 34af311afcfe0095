"""The colours of the page and the figures: Okabe and Ito's, which suit colour-blind readers."""

from collections import Counter
from collections.abc import Iterable

BLUE, ORANGE, GREEN, PINK, SKY, YELLOW = PALETTE = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#e69f00",
)
GREY = "#a0a0a0"
INK = "#333333"
UP, DOWN = "#b2182b", "#2166ac"  # also the ends of every heatmap
MANY = (*PALETTE, "#332288", "#999933", "#882255", "#44aa99", "#663300", "#777777")


def by_name(names: Iterable[str]) -> dict[str, str]:
    """Give a colour to each of the commonest names, in alphabetical order."""
    common = sorted(name for name, _ in Counter(names).most_common(len(MANY)))
    return dict(zip(common, MANY, strict=False))
