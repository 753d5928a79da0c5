"""The engine plans, trains, evaluates and applies every family of learners, and imports none."""
