import click

from nettrain.cli._text import table


@click.command("doctor")
def command() -> None:
    """Show the GPU and the libraries, and train a few steps.

    If something is wrong, it prints the command that mends it, and the exit status is 1.
    """
    from nettrain.tasks import doctor

    rows = list(doctor.software())
    try:
        rows += doctor.gpus()
    finally:  # A driver that fails should not hide the rest.
        click.echo(table(rows, text_columns=3))
    doctor.check_gpu()
    click.echo(doctor.train_briefly())
