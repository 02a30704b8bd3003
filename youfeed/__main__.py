from youfeed.cli import main

main()
