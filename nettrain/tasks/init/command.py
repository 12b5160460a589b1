"""To be deleted once nothing imports it."""

from nettrain.tasks.init import init as init
