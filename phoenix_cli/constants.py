"""The fixed numbers of the default fit. docs/constants.md gives the reason for each.

Expression is in pooled standard deviations, and time in typical intervals. A stored model is read
with those marked `kept`, so changing one of them needs a migration.
"""

# Priors
SLAB_VARIANCE = 0.12  # s^2 of an edge to a gene of the pooled variance
SIGN_LEAD = 1.28  # the slab's mean on a listed sign's side, in s
ACTIVATING_SHARE = 0.75  # of the edges without a sign
LAGGED_SHARE = 0.3  # of the mRNA's hold on an activity, until it is estimated
MRNA_VARIANCE = 0.1  # of an activity around its mRNA, until it is estimated
UNSIGNED_VARIANCE = 1.5  # at which the activity of an unsigned regulon starts
KNOCK_DOWN_REMAINS = 0.3
VARIANCE_RATIO_DEVIATION = 2.0  # of the log of a gene's variance ratio
EFFECT_LOG_ODDS = 2.0  # that an effect is an edge
VOTE_SLOPE = 1.5
WEIGHT_RANGE = 10.0  # of a prior's weights, either side of their median; kept
WORTH_DEVIATION = 2.0  # of the log of what a joined prior's source is worth
STACKING_DEVIATION = 0.35

# What an observation counts for
PRIOR_COUNT = 3.0  # the observations that a pooled estimate counts for in each one's own; kept
SMALL_REGULON = 10.0  # targets
MOST_DEGREES_OF_FREEDOM = 400.0
PERTURBATION_OBSERVATIONS = 30.0
CLEAR = 3.0  # standard deviations; kept
OUTLYING = 5.0  # standard deviations

# Dynamics
SATURATION = 4.0  # where the paper's s(x) is half saturated, and the field's unit; kept
HORIZON = 10  # intervals
FASTEST = 3.0  # lifetimes in the shortest interval
PROTEIN_RATE = 1.0  # kept
SETTLING = 1.5  # the rate at which production levels off between samples
OVERSHOOT = 2.0  # the most that a forecast goes past the observed range; kept
LATER_START = 0.9  # a start is past time 0 if that cuts its squared distance to this share; kept

# Co-expression
COMPONENTS = 32
NEIGHBOURS = 24
SHARPNESS = 15.0  # of the weights that nearer neighbours get

# Decisions
LEVEL = 0.05
LEAST_GAIN = 0.02  # of the error, for a claim to be worth making
LEAST_WORTH = 0.05  # of a joined prior's source, beside the best
LEAST_INCLUSION = 0.05  # of an edge in the field
SUPPORT_ODDS = 5.0  # by which co-expression must multiply an edge's odds; kept
TESTED_COMPONENTS = 8
NOTABLE_SHARE = 0.6  # of the batches' and the cultures' mean squares
FOLDS = 3
FEWEST_PERTURBATIONS = FOLDS  # that are held out and tested
MANY_PERTURBED = 10

# The computation
SLOTS = 6  # a gene's most edges
INTERACTING = 4  # of a gene's effects, in the sampler
CANDIDATES = 24
RATES = 6
VARIANCE_RATIOS = tuple(4.0**power for power in range(-3, 5))
PERIOD = 3  # rounds
MOST_CHAINS = 16
CHAIN_BUDGET = 1.2e6  # genes x (samples + 2 CANDIDATES), over all chains
SETTLED_OVERLAP = 0.95  # of the effects that two halves of the chains find
DAMPING = 0.7
ITERATIONS = 8
TRAINING_STEPS = 30
TRAINING_BATCH = 32
LEARNING_RATE = 0.1
SOME_GENES = 4000  # that stand in for more
SOME_SAMPLES = 256  # the same
