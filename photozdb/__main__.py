from photozdb.commands import run

run()
