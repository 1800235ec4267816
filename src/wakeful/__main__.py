from wakeful.cli.main import main

main()
