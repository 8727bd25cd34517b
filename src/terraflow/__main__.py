from terraflow.cli import main

main()
