"""The version is stated here, since a checkout that is only on PYTHONPATH has no package metadata."""

VERSION = "0.2.0"
