from perfkit._cli import main

main()
