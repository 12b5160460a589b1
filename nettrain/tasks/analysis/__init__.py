"""What an analyst asks of a trained model beyond its scores: a baseline, a threshold, which columns count."""
