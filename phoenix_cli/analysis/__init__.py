"""What a fitted model says: networks, forecasts, rankings and tests."""
