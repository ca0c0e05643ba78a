from nmndsl.cli import main

main()
