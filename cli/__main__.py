from mnemolog.cli.entry import main

main()
