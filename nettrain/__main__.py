from nettrain.cli import main

main(prog_name="nettrain")
