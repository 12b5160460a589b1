"""What the back ends that compile share: which work is done in one pass, and which must wait for which."""
