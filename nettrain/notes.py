"""Remarks for the user that are not results. The command line sends them to standard error."""

import logging

logger = logging.getLogger("nettrain")

note = logger.info
warn = logger.warning
