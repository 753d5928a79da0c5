"""The learners that take one example, or one sentence, at a time."""
