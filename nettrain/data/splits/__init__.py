"""Which rows are held out: at random, by group or by time, and never those that were learnt already."""
