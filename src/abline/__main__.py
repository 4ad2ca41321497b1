"""Runs the command as `python -m abline`."""

from abline.cli.main import run

if __name__ == "__main__":
    run()
