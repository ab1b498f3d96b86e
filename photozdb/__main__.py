from photozdb.commands import main

main()
