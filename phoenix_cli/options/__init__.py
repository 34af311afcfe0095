"""Each command's options, declared once. Light enough for `--help` to import."""
