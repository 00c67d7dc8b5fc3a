from fieldsense.cli.main import main

main()
