"""The label tree, a classifier for thousands of labels. docs/many-labels.md is its manual."""
