"""What moves single cells beyond the direct edges: a production for each region of the states.

A softmax over the regions mixes their production, so the term is bounded everywhere. A cell's
region follows mostly from the leading regulators' activities, and a little from its place on the
principal axes. A cell is also pushed along those axes, by its arm and by its own lasting offsets.
Those stand in for noise: they make cells that start alike reach different fates. A perturbation
draws a cell from the regions that it is in towards those that its changed activities would suit.
"""

from dataclasses import dataclass, replace

from phoenix_cli.tensors.device import Array

STEERING = 2.0  # a perturbation must outweigh the region's own production to turn a cell away


@dataclass(frozen=True)
class Metacells:
    """Means of many similar cells, by which a single cell is read."""

    centres: Array  # metacells x axes: of measured cells, whose noise has a variance of about 1
    log_sizes: Array
    means: Array  # genes x metacells: of the measured x
    states: Array  # the x of their mean expression. For counts it lies above the mean x
    ages: Array  # mixed by a cell's memberships, they estimate its time
    lasting: Array  # per gene, the share of a cell's own deviation that a forecast keeps

    def memberships(self, places: Array) -> Array:
        """Return metacells x cells, for measured cells on the axes."""
        levels = self.log_sizes - self.centres.square().sum(1) / 2
        return (self.centres @ places + levels[:, None]).softmax(0)


@dataclass(frozen=True)
class Landscape:
    projection: Array  # axes x genes
    region_weight: Array  # regions x axes
    activity_weight: Array  # regions x regulators
    region_level: Array
    priming: Array  # per regulator, the activity up to which its loss turns no cell away
    output_weight: Array  # genes x (regions + axes)
    responses: Array  # axes x features
    bias_weight: Array  # axes x axes: the push of a cell's own offsets
    growth: Array  # per region, the rate at which cells multiply, up to a constant
    metacells: Metacells

    def regions(self, places: Array, activities: Array) -> Array:
        by_place = self.region_level[:, None].addmm(self.region_weight, places)
        return by_place.addmm(self.activity_weight, activities).softmax(0)

    def pushes(self, features: Array, offsets: Array | None) -> Array:
        pushes = self.responses @ features
        if offsets is None:
            return pushes
        return pushes.addmm_(self.bias_weight, self.projection @ offsets)

    def value(self, places: Array, free: Array, activities: Array, pushes: Array) -> Array:
        """`free` are the activities as they would be without perturbations."""
        import torch

        regions = self.regions(places, free)
        production = self.output_weight @ torch.cat([regions, pushes])
        if free is activities or free.equal(activities):
            return production
        steered = activities.maximum(free.minimum(self.priming[:, None]))
        turned = self.regions(places, steered) - regions
        return production.addmm(self.metacells.states, turned, alpha=STEERING)

    def moved(self, changes: Array) -> "Landscape":
        """Move each region's production along the axes, on tensors."""
        import torch

        production, lift = self.output_weight.tensor_split([-len(changes)], 1)
        return replace(self, output_weight=torch.cat([production + lift @ changes, lift], 1))

    def read(self, values: Array) -> tuple[Array, Array, Array]:
        """Return measured cells' x without noise, their deviations, and their likely times."""
        metacells = self.metacells
        shares = metacells.memberships(self.projection @ values)
        ages = (metacells.ages @ shares).clamp(min=0)
        return metacells.states @ shares, values - metacells.means @ shares, ages
