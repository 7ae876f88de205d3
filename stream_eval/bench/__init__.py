"""Many algorithms on many datasets: `run.benchmark`, and `trials.from_epochs` for MNE's data."""
