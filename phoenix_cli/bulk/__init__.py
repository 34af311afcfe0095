"""The default model of bulk samples: from the posterior to a trained field and its summaries."""
