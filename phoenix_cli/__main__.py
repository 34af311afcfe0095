from phoenix_cli.cli.main import run

run()
