"""The command that runs a paper's experiment."""

COMMANDS = ()
