"""The one place that knows what earlier releases stored. It brings their records to today's form."""
