"""Cross-validation: the folds, their scores, the verdict, and what held-out data calibrate."""
