"""To be deleted once nothing imports it."""

from nettrain.recipes.recipe import Effort as Effort
