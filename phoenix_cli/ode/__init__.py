"""The neural ODE: its vector field, its solvers, and forecasts of an experiment's arms."""
