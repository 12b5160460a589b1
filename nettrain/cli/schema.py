import json

import click


@click.command("schema")
def command() -> None:
    """Print a JSON Schema of the config, for an editor's completion."""
    from nettrain.config import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
