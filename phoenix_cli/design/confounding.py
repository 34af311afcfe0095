"""Batches that are confounded with arms: a block design that is not connected."""

import numpy as np

from phoenix_cli.data.experiment import Experiment


def unlinked_batches(experiment: Experiment) -> list[str]:
    """The groups of batches that share no arm after the start, or nothing if all are linked."""
    times = experiment.times
    used = (experiment.batch >= 0) & ~((times == times.min()) & (times < times.max()))
    if not used.any():
        return []
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    arm, batch = np.unique(experiment.arm[used], return_inverse=True)[1], experiment.batch[used]
    meet = sparse.csr_matrix((np.ones(len(arm)), (arm, batch)))
    groups, of_arm = connected_components(meet @ meet.T)
    names = np.array(experiment.batch_names)
    found = ("+".join(np.unique(names[batch[of_arm[arm] == group]])) for group in range(groups))
    return sorted(found) if groups > 1 else []
