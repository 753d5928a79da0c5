"""Constraints over the answers of classifiers, and their exact solution."""
