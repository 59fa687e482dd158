"""The jobs behind the `lne` command. Importing this package loads nothing heavy."""
