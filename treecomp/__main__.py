from treecomp.cli import main

main(prog_name="treecomp")
