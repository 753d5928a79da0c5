"""The spec language, and the plan that a spec compiles to."""
