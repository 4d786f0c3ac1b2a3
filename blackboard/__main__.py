from blackboard.cli import main

main(prog_name="blackboard")
