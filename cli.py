"""Run photozdb from a checkout. The installed command is `photozdb`."""

from photozdb.commands import main

if __name__ == "__main__":
    main()
