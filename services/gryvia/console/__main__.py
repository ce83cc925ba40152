from gryvia.console.main import main

main()
