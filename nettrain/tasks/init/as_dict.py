"""To be deleted once nothing imports it."""

from nettrain.tasks.init import config_for as config_for
