from neuroparc.cli import main

main()
