"""The linear learners and their solvers, and the base classes of every classifier's learner."""
