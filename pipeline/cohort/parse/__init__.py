"""From a file to a table whose columns have their roles."""
