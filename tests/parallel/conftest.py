from tests.commands.conftest import project

__all__ = ["project"]
