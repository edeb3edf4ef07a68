from tuitune.cli.main import main

main()
