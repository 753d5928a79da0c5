"""Language models: recurrent networks, n-grams and mixtures of them."""
