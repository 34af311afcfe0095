"""Forecasts with and without knock-outs: screens, their intervals, and rankings by them."""
