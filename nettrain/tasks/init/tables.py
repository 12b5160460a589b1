"""To be deleted once nothing imports it."""

from nettrain.recipes.tables import Effort as Effort
