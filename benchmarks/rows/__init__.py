"""The rows of the benchmark. Each is a function of a `Plan` that yields figures and targets."""
