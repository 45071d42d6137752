from yarn_grass.cli import main

main(prog_name="yarn-grass")
