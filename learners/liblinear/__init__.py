"""The solver numbers, model files and parameter search of LIBLINEAR 2.50."""
