"""Codecs for the values of other libraries. Each module is imported only when it is needed."""
