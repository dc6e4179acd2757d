from cellpulse.cli import main

main()
