"""Features are functions from an example to named values. This package runs them over data."""
