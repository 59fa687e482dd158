"""What an output folder remembers between runs, and how its finished files are kept safe."""
