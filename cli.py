"""Run photozdb from a checkout. The installed command is `photozdb`."""

from photozdb.commands import run

if __name__ == "__main__":
    run()
