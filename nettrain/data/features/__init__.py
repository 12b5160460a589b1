"""What cells become: scaled numbers, categories, n-grams, tokens and log-mel bands."""
