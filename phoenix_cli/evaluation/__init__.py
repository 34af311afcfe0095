"""Score networks, forecasts and predicted knock-outs against what is known, beside baselines."""
